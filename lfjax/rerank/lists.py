"""Labelled lists as the training loop's examples: small index arrays into a table of frozen states.

Each device's table holds the tokens of its groups end to end. Take a list of two groups: one has 5 tokens, with
candidates that start at 2 and 4, and one has 3 tokens, with a candidate at 2. Padded to 3 groups of 2 candidates:

    table row   ... 40 41 42 43 44 | 45 46 47 ...

    offset      [40, 45, any]
    length      [ 5,  3,   0]
    starts      [[2, 4], [2, -1], [-1, -1]]

So a step is sent only these arrays, and gathers its tokens and builds its masks on the device.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lfjax import hosts
from lfjax.batching import bucket, one_ahead, power_of_two, round_up
from lfjax.devices import device_count, on_accelerator, own_share, parallel
from lfjax.metrics.statistics import pairwise_accuracy
from lfjax.models.layers import NO_DROPOUT, Dropout
from lfjax.models.packed import Group, visibility
from lfjax.rerank.features import FrozenStates, Shards, Table
from lfjax.rerank.loss import margin_loss
from lfjax.rerank.model import Reranker


class Catalogue(NamedTuple):
    """Lists, their groups and their candidates, each numbered in order."""

    list_device: Int[np.ndarray, "lists"]
    list_groups: Int[np.ndarray, "lists"]
    group_tokens: Int[np.ndarray, "groups"]
    group_candidates: Int[np.ndarray, "groups"]
    start: Int[np.ndarray, "candidates"]
    quality: Float[np.ndarray, "candidates"]

    @classmethod
    def of(
        cls, lists: Sequence[Sequence[Group]], quality: Sequence[float], devices: Int[np.ndarray, "lists"]
    ) -> "Catalogue":
        groups = [group for some in lists for group in some]
        return cls(
            list_device=devices,
            list_groups=np.array([len(some) for some in lists], np.int32),
            group_tokens=np.array([len(group.tokens) for group in groups], np.int32),
            group_candidates=np.array([len(group.starts) for group in groups], np.int32),
            start=np.array([start for group in groups for start in group.starts], np.int32),
            quality=np.array(quality, np.float32),
        )

    def shards(self) -> Shards:
        return Shards(self.list_device.repeat(self.list_groups), self.group_tokens)

    def pooled(self) -> "Catalogue":
        """The same lists with each candidate as a group of one token."""
        candidates = np.add.reduceat(self.group_candidates, _firsts(self.list_groups))
        ones = np.ones_like(self.start)
        return Catalogue(self.list_device, candidates, ones, ones, np.zeros_like(ones), self.quality)


class ListArrays(NamedTuple):
    """One list in a fixed shape."""

    offset: Int[Array, "groups"]
    length: Int[Array, "groups"]
    column: Int[Array, "tokens"]
    starts: Int[Array, "groups candidates"]
    quality: Float[Array, "groups candidates"]
    number: Int[Array, "groups candidates"]
    """Each candidate's, in the catalogue."""

    def inputs(self, table: Table) -> tuple[Array, Bool[Array, "groups tokens tokens"], Int[Array, "groups n"]]:
        real = self.column < self.length[:, None]
        starts = self.starts[:, None, :]
        part = ((starts >= 0) & (starts <= self.column[:, None])).sum(-1)
        x = table[jnp.where(real, self.offset[:, None] + self.column, 0)]
        return x, visibility(real, part), jnp.maximum(self.starts, 0)


def _scores_and_loss(
    model: Reranker, table: Table, arrays: ListArrays, margin: float, dropout: Dropout = NO_DROPOUT
) -> tuple[Float[Array, "groups candidates"], Float[Array, ""]]:
    scores, _ = model(*arrays.inputs(table), dropout)
    return scores, margin_loss(scores.ravel(), arrays.quality.ravel(), arrays.starts.ravel() >= 0, margin)


def lists_loss(
    model: Reranker,
    table: Table,
    lists: ListArrays,
    index: Int[Array, "lists"],
    key: Array,
    *,
    margin: float,
    rate: float,
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    def one(arrays: ListArrays, index: Int[Array, ""]) -> Float[Array, ""]:
        return _scores_and_loss(model, table, arrays, margin, Dropout.of(key, rate).fold_in(index))[1]

    return jax.vmap(one)(lists, index).sum(where=index >= 0), (index >= 0).sum()


def _over_lists(function: Callable[..., Any]) -> Callable[..., Any]:
    return parallel(jax.vmap(function, (None, None, 0, None)), (None, 0, 0, None))


_evaluated = _over_lists(_scores_and_loss)
_pooled = _over_lists(lambda model, table, arrays, _: model(*arrays.inputs(table))[1])


class Lists:
    """Some of a catalogue's lists, as input to `model`."""

    def __init__(self, states: FrozenStates, catalogue: Catalogue, members: range, model: Reranker, batch: int) -> None:
        self._states, self._catalogue, self._members = states, catalogue, members
        self._first_group, self._first_candidate = _firsts(catalogue.list_groups), _firsts(catalogue.group_candidates)
        per_group = np.stack([catalogue.group_tokens, catalogue.group_candidates], 1)
        # For each list: its groups, and the most tokens and the most candidates in any of them.
        widest = np.maximum.reduceat(per_group, self._first_group)
        self._sizes = np.column_stack([catalogue.list_groups, widest])[members]
        self._largest = self._sizes.max(0).tolist()
        # Padding is expensive where whole layers run on it. Elsewhere it is better to compile fewer shapes.
        self._tight = len(model.layers) > 1
        self.tokens, candidates = np.add.reduceat(per_group, self._first_group)[members].sum(0).tolist()
        self.flops = 3 * model.flops(self.tokens, candidates, float(self._sizes[:, 1].mean()))
        # Several steps share a launch where one is too small to repay it: on an accelerator, or for the head alone.
        wanted = 32 if self._largest[1] == 1 else 1
        if on_accelerator():
            wanted = 128
        fitting = states.tokens_per_call * device_count() * len(self) / (batch * self.tokens)
        self.steps_per_call = int(np.clip(fitting, 1, min(wanted, math.ceil(len(self) / batch))))

    def __len__(self) -> int:
        return len(self._sizes)

    def arrange(self, order: Int[np.ndarray, "steps batch"], epoch: int) -> Int[np.ndarray, "steps batch"]:
        return order

    def evaluate(self, model: Reranker, margin: float) -> dict[str, float]:
        """Means over the lists."""
        sums = np.zeros(3)
        for (scores, losses), arrays in self._apply(_evaluated, model, margin):
            valid = (arrays.starts >= 0).reshape(losses.size, -1)
            real = valid.any(1)  # the other lists are padding
            scores, quality, valid = (array.reshape(losses.size, -1)[real] for array in (scores, arrays.quality, valid))
            accuracy = pairwise_accuracy(scores, np.where(valid, quality, np.nan))
            sums += [np.sum(terms, dtype=float) for terms in (losses, accuracy, scores.std(1, where=valid))]
        means = np.sum(hosts.gather(sums.tolist()), 0) / len(self)
        return dict(zip(("dev_loss", "dev_accuracy", "score_spread"), means.tolist(), strict=True))

    def pooled(self, model: Reranker) -> Iterator[tuple[Int[np.ndarray, "_n"], Float[np.ndarray, "_n width"]]]:
        """This host's candidates by number, and their vectors, some at a time."""
        for vectors, arrays in self._apply(_pooled, model, 0.0):
            yield arrays.number[arrays.starts >= 0], vectors[arrays.starts >= 0]

    def gather(self, indices: Int[np.ndarray, "all_devices *batch"]) -> tuple[Table, ListArrays]:
        catalogue, lists = self._catalogue, indices + self._members.start
        groups, tokens, candidates = self._shape(indices[indices >= 0])
        group = _members(self._first_group[lists], np.where(indices >= 0, catalogue.list_groups[lists], 0), groups)
        table, offset = self._states.table(group)
        group = own_share(group)
        length = np.where(group >= 0, catalogue.group_tokens[group], 0)
        count = np.where(group >= 0, catalogue.group_candidates[group], 0)
        candidate = _members(self._first_candidate[group], count, candidates)
        column = np.broadcast_to(np.arange(tokens, dtype=np.int16), (*group.shape[:-1], tokens))
        starts = np.where(candidate >= 0, catalogue.start[candidate], -1)
        arrays: Any = offset, length, column, starts, catalogue.quality[candidate], candidate.astype(np.int32)
        return table, ListArrays(*arrays)

    def _shape(self, indices: Int[np.ndarray, "lists"]) -> tuple[int, int, int]:
        groups, tokens, candidates = self._sizes[indices].max(0).tolist()
        if self._tight:
            groups, tokens = bucket(groups), bucket(tokens, 32)
        else:
            groups, tokens = power_of_two(groups, 8), power_of_two(tokens, 256)
        most_groups, most_tokens, most_candidates = self._largest
        if most_tokens > 1:
            most_tokens = round_up(most_tokens, 8)  # a GPU's fast products need a multiple of 8
        return min(groups, most_groups), min(tokens, most_tokens), min(power_of_two(candidates, 8), most_candidates)

    def _apply(self, function: Callable[..., Any], model: Reranker, margin: float) -> Iterator[tuple[Any, Any]]:
        devices = self._catalogue.list_device[self._members]
        shards = [np.flatnonzero(devices == device) for device in range(device_count())]
        longest, (groups, tokens, _) = max(map(len, shards)), self._largest
        most_tokens, most_lists = (262_144, 256) if on_accelerator() else (8192, 32)
        fitting = min(most_tokens, self._states.tokens_per_call) // (groups * tokens)
        size = int(np.clip(fitting, 1, min(most_lists, power_of_two(longest))))
        padded = np.stack([np.pad(s, (0, round_up(longest, size) - len(s)), constant_values=-1) for s in shards])
        batches = (self.gather(padded[:, start : start + size]) for start in range(0, padded.shape[1], size))
        launches = ((function(model, table, arrays, margin), arrays) for table, arrays in batches)
        for found, arrays in one_ahead(launches):
            yield jax.device_get(found), arrays


def _firsts(counts: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
    return np.cumsum(counts) - counts


def _members(first: Int[np.ndarray, "*n"], count: Int[np.ndarray, "*n"], size: int) -> Int[np.ndarray, "*n size"]:
    """`count` numbers from `first` on, and then -1."""
    return np.where(np.arange(size) < count[..., None], first[..., None] + np.arange(size), -1)
