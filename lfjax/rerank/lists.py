"""Labelled lists as the training loop's examples: small index arrays into a table of features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lfjax.batching import bucket, power_of_two
from lfjax.devices import on_accelerator, parallel, split_over_devices
from lfjax.models.packed import visibility
from lfjax.rerank.features import Features, Table
from lfjax.rerank.loss import margin_loss
from lfjax.rerank.model import Reranker

_TOKENS_A_CALL = 8192


class Span(NamedTuple):
    """One group of a list."""

    group: int
    length: int
    starts: Sequence[int]


class LabelledList(NamedTuple):
    spans: Sequence[Span]
    quality: Float[np.ndarray, "candidates"]


class ListArrays(NamedTuple):
    """One list in a fixed shape. An empty seat starts at -1."""

    offset: Int[Array, "groups"]
    real: Bool[Array, "groups tokens"]
    starts: Int[Array, "groups seats"]
    quality: Float[Array, "groups seats"]

    def inputs(self, table: Table) -> tuple[Array, Bool[Array, "groups tokens tokens"], Int[Array, "groups seats"]]:
        column = jnp.arange(self.real.shape[1])
        starts = self.starts[:, None, :]
        part = ((starts >= 0) & (starts <= column[:, None])).sum(-1)
        x = table[jnp.where(self.real, self.offset[:, None] + column, 0)]
        return x, visibility(self.real, part), jnp.maximum(self.starts, 0)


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


def _over_lists(method: Callable[..., Array]) -> Callable[..., Array]:
    def one(model: Reranker, table: Table, arrays: ListArrays) -> Array:
        return method(model, *arrays.inputs(table))

    return parallel(jax.vmap(one, (None, None, 0)), (None, None, 0))


_scores, _pooled = _over_lists(Reranker.__call__), _over_lists(Reranker.pool)


@dataclass
class Lists:
    features: Features
    lists: Sequence[LabelledList]
    tight: bool
    """Whether padding is dear, because whole layers run on it. If not, fewer shapes are compiled."""

    def __post_init__(self) -> None:
        self._sizes = np.array([
            (len(spans), max(span.length for span in spans), max(len(span.starts) for span in spans))
            for spans, _ in self.lists
        ])  # fmt: skip
        self._largest = self._sizes.max(0)
        self.steps_per_call = 32 if on_accelerator() or self._largest[1] == 1 else 1

    def __len__(self) -> int:
        return len(self.lists)

    def arrange(self, order: Int[np.ndarray, "steps batch"]) -> Int[np.ndarray, "steps batch"]:
        return order

    def gather(self, indices: Int[np.ndarray, "*batch"]) -> tuple[Table, ListArrays]:
        chosen = {place: self.lists[index] for place, index in np.ndenumerate(indices) if index >= 0}
        groups, tokens, seats = self._shape(indices[indices >= 0])
        table, offsets = self.features.table([span.group for item in chosen.values() for span in item.spans])
        offset, length = np.zeros((2, *indices.shape, groups), np.int32)
        starts = np.full((*indices.shape, groups, seats), -1, np.int32)
        quality = np.zeros(starts.shape, np.float32)
        next_offset = iter(offsets)
        for place, item in chosen.items():
            for number, span in enumerate(item.spans):
                offset[place][number], length[place][number] = next(next_offset), span.length
                starts[place][number, : len(span.starts)] = span.starts
            quality[place][starts[place] >= 0] = item.quality
        arrays: Any = offset, np.arange(tokens) < length[..., None], starts, quality
        return table, ListArrays(*arrays)

    def scores(self, model: Reranker) -> list[Float[np.ndarray, "_candidates"]]:
        return list(self._apply(_scores, model))

    def pooled(self, model: Reranker) -> Iterator[Float[np.ndarray, "_candidates width"]]:
        return self._apply(_pooled, model)

    def _shape(self, indices: Int[np.ndarray, "lists"]) -> list[int]:
        groups, tokens, seats = self._sizes[indices].max(0).tolist()
        wanted = (
            (bucket(groups), bucket(tokens, 32)) if self.tight else (power_of_two(groups, 8), power_of_two(tokens, 256))
        )
        return np.minimum([*wanted, power_of_two(seats, 8)], self._largest).tolist()

    def _apply(self, function: Callable[..., Array], model: Reranker) -> Iterator[np.ndarray]:
        groups, tokens, _ = self._largest.tolist()
        size = jax.local_device_count() * int(np.clip(_TOKENS_A_CALL // (groups * tokens), 1, 32))
        for start in range(0, len(self), size):
            chunk = np.arange(start, start + size)
            indices = split_over_devices(np.where(chunk < len(self), chunk, -1))
            table, arrays = self.gather(indices)
            found = np.asarray(function(model, table, arrays))
            yield from (
                found[place][arrays.starts[place] >= 0] for place, index in np.ndenumerate(indices) if index >= 0
            )
