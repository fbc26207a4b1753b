"""The decoding loop: many prompts at once, and many draws from each.

The draws of a prompt form a tree. Each of its nodes is computed once, however many draws pass through it, and only
when a draw that is wanted reaches it. A finished prompt hands its lane to the next.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from lfjax.batching import bucket, round_up
from lfjax.devices import on_accelerator
from lfjax.models.lanes import COLUMN_STEP, Lanes
from lfjax.models.llama import Llama


@dataclass
class Draw:
    tokens: list[int] = field(default_factory=list)
    logprob: float = 0.0
    """The sum over the tokens, at temperature 1."""
    ended: bool = False
    """Whether it reached a stop token, as against running out of tokens."""
    done: bool = False
    columns: list[int] = field(default_factory=list)
    """Where the tokens that it has fed sit in its lane."""


@dataclass(frozen=True)
class Job:
    prompt: Sequence[int]
    seeds: Sequence[int]
    """One for each draw that may be made. A draw depends on the prompt and its seed alone."""
    max_tokens: int
    stops: Callable[[int], bool]
    """Whether a token ends a draw."""
    wanted: Callable[[list[Draw]], Sequence[int]]
    """Which draws to advance, given their state. The job ends when there are none."""


class _Tree:
    """A job in flight."""

    def __init__(self, index: int, job: Job) -> None:
        self.index, self.job = index, job
        self.draws = [Draw() for _ in job.seeds]
        self.uniforms = np.stack([np.random.default_rng(seed).random(job.max_tokens, np.float32) for seed in job.seeds])
        # The prompt's last token is the tree's root, and is fed with the other nodes.
        self.prefilled = len(job.prompt) - 1

    def frontier(self) -> list[list[int]]:
        """The nodes to feed next, each as all the draws that stand on it, wanted or not."""
        nodes: dict[tuple[int, ...], list[int]] = {
            tuple(self.draws[number].tokens): [] for number in self.job.wanted(self.draws)
        }
        for number, draw in enumerate(self.draws):
            if not draw.done and (members := nodes.get(tuple(draw.tokens))) is not None:
                members.append(number)
        return list(nodes.values())

    def free_columns(self, count: int) -> list[int]:
        taken = {column for draw in self.draws if not draw.done for column in draw.columns}
        span = range(self.prefilled, self.prefilled + len(taken) + count)
        return [column for column in span if column not in taken][:count]


def decode(
    model: Llama,
    jobs: Sequence[Job],
    *,
    seats: int,
    temperature: float,
) -> Iterator[tuple[int, list[Draw]]]:
    """Yield each job's index and draws as it finishes. A job advances up to `seats` nodes a step."""
    # Short prompts first, so that the cache widens late; like prompts together, so that they share a prefix.
    waiting = sorted(range(len(jobs)), key=lambda i: (len(jobs[i].prompt) // 128, jobs[i].prompt), reverse=True)
    count = _lane_count(model, jobs, seats)
    lanes = Lanes(model, count, max(len(jobs[index].prompt) for index in waiting[-count:]) + COLUMN_STEP)
    trees: dict[int, _Tree] = {}
    held: list[Sequence[int]] = [[] for _ in range(count)]
    draws = max(len(job.seeds) for job in jobs)
    while waiting or trees:
        for lane in range(count):
            if waiting and lane not in trees:
                index = waiting.pop()
                trees[lane] = _Tree(index, jobs[index])
                _admit(lanes, held, lane, jobs[index].prompt[:-1])
        frontiers = {lane: tree.frontier()[:seats] for lane, tree in trees.items()}
        for lane in [lane for lane, nodes in frontiers.items() if not nodes]:
            finished = trees.pop(lane)
            del frontiers[lane]
            yield finished.index, finished.draws
        if frontiers:
            _advance(lanes, trees, frontiers, seats, draws, temperature)


def _lane_count(model: Llama, jobs: Sequence[Job], seats: int) -> int:
    """Enough lanes to keep the products large, within a budget for the cache."""
    tokens_a_step, budget = (1024, 8e9) if on_accelerator() else (128, 2e9)
    config = model.config
    column_bytes = 2 * config.layers * config.kv_heads * config.head_width * model.output_weight.dtype.itemsize
    columns = max(len(job.prompt) for job in jobs) + seats * 32
    return max(1, min(bucket(len(jobs)), tokens_a_step // max(seats, 4), int(budget / (columns * column_bytes))))


def _admit(lanes: Lanes, held: list[Sequence[int]], lane: int, tokens: Sequence[int]) -> None:
    """Prefill a lane, starting from the longest prefix that any lane holds."""
    shared = [_common_length(other, tokens) for other in held]
    donor = int(np.argmax(shared))
    lanes.widen(len(tokens) + 1)
    lanes.prefill(lane, tokens, donor, shared[donor])
    held[lane] = tokens


def _common_length(a: Sequence[int], b: Sequence[int]) -> int:
    return next((place for place, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _advance(
    lanes: Lanes,
    trees: dict[int, _Tree],
    frontiers: dict[int, list[list[int]]],
    seats: int,
    draws: int,
    temperature: float,
) -> None:
    """Feed every frontier node, and give each draw on one its next token."""
    nodes = [
        (lane, seat, column, members)
        for lane, frontier in frontiers.items()
        for seat, (members, column) in enumerate(zip(frontier, trees[lane].free_columns(len(frontier)), strict=True))
    ]
    lanes.widen(max(column for _, _, column, _ in nodes) + 1)
    size = bucket(len(nodes), 64) if on_accelerator() else round_up(len(nodes), 16)
    token, position, lane_of, column_of, seat_of = np.zeros((5, size), np.int32)
    lane_of[:] = lanes.lanes
    visible = np.zeros((lanes.lanes, seats, lanes.columns), bool)
    uniforms = np.zeros((size, draws), np.float32)
    for node, (lane, seat, column, members) in enumerate(nodes):
        tree = trees[lane]
        path = tree.draws[members[0]]
        token[node] = (path.tokens or tree.job.prompt)[-1]
        position[node] = tree.prefilled + len(path.tokens)
        lane_of[node], column_of[node], seat_of[node] = lane, column, seat
        visible[lane, seat, : tree.prefilled] = True
        visible[lane, seat, [*path.columns, column]] = True
        uniforms[node, members] = tree.uniforms[members, len(path.tokens)]

    drawn, logprobs = lanes.step(token, (position, lane_of, column_of, seat_of, visible), uniforms, temperature)
    for node, (lane, _, column, members) in enumerate(nodes):
        for number in members:
            draw = trees[lane].draws[number]
            draw.columns.append(column)
            draw.tokens.append(int(drawn[node, number]))
            draw.logprob += float(logprobs[node, number])
            draw.ended = trees[lane].job.stops(draw.tokens[-1])
            draw.done = draw.ended or len(draw.tokens) >= trees[lane].job.max_tokens
