"""What the formats share: a text file's lines, and column names as people type them."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lfjax.errors import UserError

MAX_LINE = 20_000_000
LINE = "\0line"
"""The key of a record's number in a plain text file."""

Records = Iterator[tuple[str, dict[str, Any]]]


def read_lines(path: Path | None, newline: str = "", limit: int = MAX_LINE) -> Iterator[str]:
    """The lines of a file, or of standard input, with their endings."""
    name = path or "standard input"
    try:
        with open(path or sys.stdin.fileno(), encoding="utf-8-sig", newline=newline, closefd=bool(path)) as file:
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if len(line) > limit:
                    raise UserError(f"{name}, line {number}: longer than the limit of {limit:,} characters.")
                yield line
    except UnicodeDecodeError:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from None
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None


def fold(title: str) -> str:
    return "_".join(title.casefold().replace("-", " ").replace("_", " ").split())
