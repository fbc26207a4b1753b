"""Labelled lists as the training loop's examples: small index arrays into a table of features."""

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
from lfjax.models.packed import Group, visibility
from lfjax.rerank.features import Features, Homes, Table
from lfjax.rerank.loss import margin_loss
from lfjax.rerank.model import Reranker


class Catalogue(NamedTuple):
    """Lists, their groups and their candidates, each numbered in order."""

    home: Int[np.ndarray, "lists"]
    """The device that works on each."""
    groups: Int[np.ndarray, "lists"]
    length: Int[np.ndarray, "groups"]
    seats: Int[np.ndarray, "groups"]
    """How many candidates each has."""
    start: Int[np.ndarray, "candidates"]
    quality: Float[np.ndarray, "candidates"]

    @classmethod
    def of(
        cls, lists: Sequence[Sequence[Group]], quality: Sequence[float], home: Int[np.ndarray, "lists"]
    ) -> "Catalogue":
        groups = [group for some in lists for group in some]
        sizes = ([len(some) for some in lists], [len(g.tokens) for g in groups], [len(g.starts) for g in groups])
        counts, length, seats, start = (np.array(c, np.int32) for c in (*sizes, [n for g in groups for n in g.starts]))
        return cls(home, counts, length, seats, start, np.array(quality, np.float32))

    def homes(self) -> Homes:
        return Homes(self.home.repeat(self.groups), self.length)

    def pooled(self) -> "Catalogue":
        """The same lists with each candidate as a group of one token."""
        ones, candidates = np.ones_like(self.start), np.add.reduceat(self.seats, _firsts(self.groups))
        return Catalogue(self.home, candidates, ones, ones, 0 * ones, self.quality)


class ListArrays(NamedTuple):
    """One list in a fixed shape. An empty seat starts at -1."""

    offset: Int[Array, "groups"]
    length: Int[Array, "groups"]
    column: Int[Array, "tokens"]
    starts: Int[Array, "groups seats"]
    quality: Float[Array, "groups seats"]

    def inputs(self, table: Table) -> tuple[Array, Bool[Array, "groups tokens tokens"], Int[Array, "groups seats"]]:
        column, starts, real = self.column, self.starts[:, None, :], self.column < self.length[:, None]
        part = ((starts >= 0) & (starts <= column[:, None])).sum(-1)
        x = table[jnp.where(real, self.offset[:, None] + column, 0)]
        return x, visibility(real, part), jnp.maximum(self.starts, 0)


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
        scores = model(*arrays.inputs(table), rate, jax.random.fold_in(key, index))
        return margin_loss(scores.ravel(), arrays.quality.ravel(), arrays.starts.ravel() >= 0, margin)

    return jax.vmap(one)(lists, index).sum(where=index >= 0), (index >= 0).sum()


def _judge(model: Reranker, table: Table, arrays: ListArrays, margin: float) -> tuple[Array, Array]:
    scores = model(*arrays.inputs(table))
    return scores, margin_loss(scores.ravel(), arrays.quality.ravel(), arrays.starts.ravel() >= 0, margin)


def _over_lists(function: Callable[..., Any]) -> Callable[..., Any]:
    return parallel(jax.vmap(function, (None, None, 0, None)), (None, 0, 0, None))


_judged = _over_lists(_judge)
_pooled = _over_lists(lambda model, table, arrays, _: model.pool(*arrays.inputs(table)))


class Lists:
    """Some of a catalogue's lists, as input to `model`."""

    def __init__(self, features: Features, catalogue: Catalogue, members: range, model: Reranker, batch: int) -> None:
        self._features, self._catalogue, self._first = features, catalogue, members.start
        self._first_group, self._first_seat = _firsts(catalogue.groups), _firsts(catalogue.seats)
        per_group = catalogue.length, catalogue.seats
        widest = (np.maximum.reduceat(sizes, self._first_group) for sizes in per_group)
        self._sizes = np.stack([catalogue.groups, *widest], 1)[members]
        self._largest = self._sizes.max(0)
        # Padding is dear where whole layers run on it. Elsewhere it is better to compile fewer shapes.
        self._tight = len(model.layers) > 1
        self.tokens, seats = (int(np.add.reduceat(sizes, self._first_group)[members].sum()) for sizes in per_group)
        self.flops = 3 * model.flops(self.tokens, seats, float(self._sizes[:, 1].mean()))
        fitting = features.tokens_a_call * device_count() * len(self) / (batch * self.tokens)
        wanted = 128 if on_accelerator() else 32 if self._largest[1] == 1 else 1
        self.steps_per_call = int(np.clip(fitting, 1, min(wanted, -(-len(self) // batch))))

    def __len__(self) -> int:
        return len(self._sizes)

    def arrange(self, order: Int[np.ndarray, "steps batch"]) -> Int[np.ndarray, "steps batch"]:
        return order

    def gather(self, indices: Int[np.ndarray, "all_devices *batch"]) -> tuple[Table, ListArrays]:
        return self._gather(indices)[:2]

    def evaluate(self, model: Reranker, margin: float) -> dict[str, float]:
        """Means over the lists."""
        sums = np.zeros(3)
        for (scores, losses), arrays, _ in self._apply(_judged, model, margin):
            seated = (arrays.starts >= 0).reshape(losses.size, -1)
            real, seated = seated.any(1), seated[seated.any(1)]
            scores, quality = (array.reshape(losses.size, -1)[real] for array in (scores, arrays.quality))
            accuracy = pairwise_accuracy(scores, np.where(seated, quality, np.nan))
            sums += [np.sum(terms, dtype=float) for terms in (losses, accuracy, scores.std(1, where=seated))]
        means = np.sum(hosts.gather(sums.tolist()), 0) / len(self)
        return dict(zip(("dev_loss", "dev_accuracy", "score_spread"), means.tolist(), strict=True))

    def pooled(self, model: Reranker) -> Iterator[tuple[Int[np.ndarray, "_n"], Float[np.ndarray, "_n width"]]]:
        """This host's candidates by number, and their vectors, some at a time."""
        for vectors, arrays, candidates in self._apply(_pooled, model, 0.0):
            yield candidates[arrays.starts >= 0], vectors[arrays.starts >= 0]

    def _gather(self, indices: Int[np.ndarray, "all_devices *batch"]) -> tuple[Table, ListArrays, np.ndarray]:
        known, (groups, tokens, seats) = self._catalogue, self._shape(indices[indices >= 0])
        lists = indices + self._first
        group = _members(self._first_group[lists], known.groups[lists] * (indices >= 0), groups)
        table, offset = self._features.table(group)
        group = own_share(group)
        candidate = _members(self._first_seat[group], known.seats[group] * (group >= 0), seats)
        column = np.broadcast_to(np.arange(tokens, dtype=np.int16), (*group.shape[:-1], tokens))
        starts = np.where(candidate >= 0, known.start[candidate], -1)
        arrays: Any = offset, known.length[group] * (group >= 0), column, starts, known.quality[candidate]
        return table, ListArrays(*arrays), candidate

    def _shape(self, indices: Int[np.ndarray, "lists"]) -> list[int]:
        groups, tokens, seats = self._sizes[indices].max(0).tolist()
        tokens = bucket(tokens, 32) if self._tight else power_of_two(tokens, 256)
        wanted = [bucket(groups) if self._tight else power_of_two(groups, 8), tokens, power_of_two(seats, 8)]
        most = self._largest.tolist()
        # A GPU's fast products need a multiple of 8.
        return np.minimum(wanted, [most[0], round_up(most[1], 8) if most[1] > 1 else 1, most[2]]).tolist()

    def _apply(self, function: Callable[..., Any], model: Reranker, margin: float) -> Iterator[tuple[Any, Any, Any]]:
        home = self._catalogue.home[self._first : self._first + len(self)]
        shares = [np.flatnonzero(home == device) for device in range(device_count())]
        longest, (groups, tokens, _) = max(map(len, shares)), self._largest.tolist()
        most_tokens, most_lists = (262_144, 256) if on_accelerator() else (8192, 32)
        size = int(np.clip(min(most_tokens, self._features.tokens_a_call) // (groups * tokens), 1, most_lists))
        size = min(size, power_of_two(longest))
        dealt = np.stack([np.pad(s, (0, round_up(longest, size) - len(s)), constant_values=-1) for s in shares])

        def launched() -> Iterator[tuple[Any, Any, Any]]:
            for indices in np.split(dealt, dealt.shape[1] // size, 1):
                table, arrays, candidates = self._gather(indices)
                yield function(model, table, arrays, margin), arrays, candidates

        return ((jax.device_get(found), *rest) for found, *rest in one_ahead(launched()))  # type: ignore[misc]


def _firsts(counts: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
    return np.cumsum(counts) - counts


def _members(first: Int[np.ndarray, "*n"], count: Int[np.ndarray, "*n"], size: int) -> Int[np.ndarray, "*n size"]:
    """`count` numbers from `first` on, and then -1."""
    return np.where(np.arange(size) < count[..., None], first[..., None] + np.arange(size), -1)
