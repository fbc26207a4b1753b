"""Fit sequences of any length into a few fixed shapes."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def round_up(size: int, step: int) -> int:
    return max(1, -(-size // step)) * step


def power_of_two(size: int, smallest: int = 1) -> int:
    return 1 << (max(size, smallest) - 1).bit_length()


def bucket(size: int, smallest: int = 1) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, ...: at most a third is padding."""
    power = power_of_two(size, smallest)
    return power * 3 // 4 if max(size, smallest) <= power * 3 // 4 else power


def one_ahead(launches: Iterable[T]) -> Iterator[T]:
    """Each item once the next has been launched too, so that a device works while its last result is read."""
    waiting: list[T] = []
    for launch in launches:
        yield from waiting
        waiting = [launch]
    yield from waiting


def pack(
    lengths: Sequence[int], *, min_width: int, width_step: int, tokens: int, devices: int
) -> Iterator[tuple[int, list[list[int]]]]:
    """Yield batches of about `tokens` a device, as a width and the indices in each row.

    Rows are as narrow as their longest sequence allows, because attention costs the square of the width.
    Where two sequences fit in `min_width`, rows have that width and are filled.
    """
    waiting = sorted((length, -index) for index, length in enumerate(lengths))
    remaining = sum(lengths)
    while waiting:
        longest, shortest = waiting[-1][0], waiting[0][0]
        width = round_up(min(min_width, remaining) if longest + shortest <= min_width else longest, width_step)
        rows: list[list[int]] = []
        while waiting and len(rows) < devices * max(1, tokens // width):
            row, room = [], width
            while longest_fit := bisect.bisect_right(waiting, (room, 0)):
                length, index = waiting.pop(longest_fit - 1)
                row.append(-index)
                room -= length
            remaining -= width - room
            rows.append(row)
        yield width, rows
