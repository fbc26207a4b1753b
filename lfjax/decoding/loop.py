"""The decoding loop: many prompts at once, and many draws from each.

The draws of a prompt form a tree. Each of its nodes is computed once, however many draws pass through it, and only
when a draw that is wanted reaches it. A finished prompt hands its lane to the next.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from lfjax.batching import round_up
from lfjax.decoding.lanes import Lanes
from lfjax.decoding.searches import Beams, Draw, Fed, Job, Sampling, Search
from lfjax.decoding.successors import likeliest, sample
from lfjax.devices import local_devices, on_accelerator, release_freed_memory

_FEWEST_JOBS_A_DEVICE = 16


class _Node(NamedTuple):
    lane: int
    seat: int
    column: int
    members: list[int]


def decode(
    open_lanes: Callable[[list[Sequence[int]]], Lanes], jobs: Sequence[Job], temperature: float | None
) -> Iterator[tuple[int, list[Draw]]]:
    """Yield each job's index and draws as it finishes. A job advances up to its lanes' `seats` nodes a step.

    With no temperature it is a beam search as wide as the seats, whose draws come best first. One seat is greedy.
    Each local device opens lanes for its share of the prompts. While one runs its step, the next one's is prepared.
    """
    devices = local_devices()[: -(-len(jobs) // _FEWEST_JOBS_A_DEVICE)]
    running = {}
    for number, device in enumerate(devices):
        with jax.default_device(device):
            own = jobs[number :: len(devices)]
            running[number] = _steps(open_lanes([job.prompt for job in own]), own, temperature)
    while running:
        for number, steps in list(running.items()):
            try:
                with jax.default_device(devices[number]):
                    finished = next(steps)
            except StopIteration:
                del running[number]
                release_freed_memory()
            else:
                yield from [(number + finished[0] * len(devices), finished[1])] if finished else []


def _steps(lanes: Lanes, jobs: Sequence[Job], temperature: float | None) -> Iterator[tuple[int, list[Draw]] | None]:
    """The finished jobs, and None wherever it would next wait for the device."""
    waiting = sorted(range(len(jobs)), key=lambda index: lanes.turn(jobs[index].prompt), reverse=True)
    start: Callable[[Job], Search] = functools.partial(Beams, width=lanes.seats) if temperature is None else Sampling
    searches: dict[int, Search] = {}
    indices: dict[int, Any] = {}
    draws = max(len(job.seeds) for job in jobs)
    while waiting or searches:
        free = [lane for lane in range(lanes.count) if lane not in searches]
        free = free[: len(waiting)] if len(free) >= lanes.admitted_together or not searches else []
        for lane in free:
            indices[lane] = waiting.pop()
            searches[lane] = start(jobs[indices[lane]])
        lanes.admit({lane: searches[lane].job.prompt for lane in free})
        if not waiting:
            moved = dict(zip(searches, lanes.narrow(list(searches)), strict=True))
            searches, indices = ({new: held[old] for old, new in moved.items()} for held in (searches, indices))
        frontiers = {lane: search.frontier()[: lanes.seats] for lane, search in searches.items()}
        for lane in [lane for lane, nodes in frontiers.items() if not nodes]:
            del frontiers[lane]
            yield indices[lane], searches.pop(lane).results()
        if frontiers:
            yield from _advance(lanes, searches, frontiers, draws, temperature)


def _advance(
    lanes: Lanes,
    searches: dict[int, Search],
    frontiers: dict[int, list[list[int]]],
    draws: int,
    temperature: float | None,
) -> Iterator[None]:
    """Feed every frontier node, and hand each search its nodes' successors."""
    roots = {lane: lanes.root(searches[lane].job.prompt) for lane in frontiers}
    nodes = [
        _Node(lane, seat, column, frontier[seat])
        for lane, frontier in frontiers.items()
        for seat, column in enumerate(searches[lane].free_columns(roots[lane].position, len(frontier)))
    ]
    lanes.widen(max(node.column for node in nodes) + 1)
    size = round_up(len(nodes), 512) if on_accelerator() else round_up(len(nodes), 16)
    token, position, lane_of, column_of, seat_of = np.zeros((5, size), np.int32)
    lane_of[:] = lanes.count
    visible = np.zeros((lanes.count, lanes.seats, lanes.columns), bool)
    uniforms = np.zeros((size, draws), np.float32)
    for number, (lane, seat, column, members) in enumerate(nodes):
        search, root = searches[lane], roots[lane]
        path = search.draws[members[0]]
        token[number] = path.tokens[-1] if path.tokens else root.token
        position[number] = root.position + len(path.tokens)
        lane_of[number], column_of[number], seat_of[number] = lane, column, seat
        visible[lane, seat, : root.position] = True
        visible[lane, seat, [*path.columns, column]] = True
        if isinstance(search, Sampling):
            uniforms[number, members] = search.uniforms[members, len(path.tokens)]

    logits = lanes.step(token, (position, lane_of, column_of, seat_of, visible))
    # A beam that ends leaves room for another, so each node offers twice the width.
    offers = 1 if lanes.seats == 1 else min(2 * lanes.seats, len(logits))
    chosen = likeliest(logits, offers) if temperature is None else sample(logits, uniforms, temperature)
    yield None
    tokens, logprobs = (array.tolist() for array in jax.device_get(chosen))
    fed: dict[int, list[Fed]] = {lane: [] for lane in frontiers}
    for number, node in enumerate(nodes):
        fed[node.lane].append(Fed(node.members, node.column, tokens[number], logprobs[number]))
    for lane, offered in fed.items():
        searches[lane].extend(offered)
