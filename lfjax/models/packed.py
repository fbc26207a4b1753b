"""Run encoder layers over sequences packed into rows, on every device."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lfjax.batching import one_ahead
from lfjax.devices import parallel, replicate
from lfjax.models.bert import Embeddings
from lfjax.models.packing import batches_of_rows, by_device, lay_out
from lfjax.models.runner import LayerRunner


class Group(NamedTuple):
    """A shared prefix, which may be empty, and then parts. A token sees the prefix and its own part."""

    tokens: Int[np.ndarray, "tokens 3"]
    """The id, position and type of each."""
    starts: Sequence[int]
    """Where each part begins."""


class Batch(NamedTuple):
    hidden: Float[Array, "devices rows tokens width"]
    visible: Bool[Array, "devices rows tokens tokens"]
    places: dict[int, tuple[int, int]]
    """For each group in the batch, by index: its row, counted on through the devices, and its first column."""


def make_tokens(ids: Sequence[int], positions: Any = None, types: Any = 0) -> Int[np.ndarray, "tokens 3"]:
    tokens = np.empty((len(ids), 3), np.int32)
    tokens[:, 0] = ids
    tokens[:, 1] = np.arange(len(ids)) if positions is None else positions
    tokens[:, 2] = types
    return tokens


def visibility(
    group: Int[Array, "*rows tokens"], part: Int[Array, "*rows tokens"]
) -> Bool[Array, "*rows tokens tokens"]:
    """Which tokens (last axis) each token sees. Part 0 is its group's prefix."""
    seen = part[..., None, :]
    return (group[..., :, None] == group[..., None, :]) & ((seen == 0) | (seen == part[..., :, None]))


class PackedEncoder:
    """Embeddings and some layers, without dropout."""

    def __init__(self, embeddings: Embeddings, layers: Sequence[nnx.Module], dtype: np.dtype) -> None:
        self._embeddings, self._layers = replicate(embeddings), LayerRunner(replicate(layers))
        self.dtype, self.width, self.depth = dtype, embeddings.width, len(layers)

    def batches(self, groups: Sequence[Group]) -> Iterator[Batch]:
        sequences = [group.tokens for group in groups]
        for rows, height, width in batches_of_rows(list(map(len, sequences))):
            tokens, group, places = lay_out(sequences, rows, height, width)
            part = np.zeros_like(group)
            for index, (row, column) in places.items():
                for start in groups[index].starts:
                    part[row, column + start : column + len(sequences[index])] += 1
            hidden, visible = _embed(self._embeddings, np.zeros((), self.dtype), *map(by_device, (tokens, group, part)))
            yield Batch(self._layers(hidden, visible), visible, places)

    def outputs(self, groups: Sequence[Group]) -> Iterator[dict[int, Float[np.ndarray, "tokens width"]]]:
        """The states of each batch's groups, by index."""
        for batch in one_ahead(self.batches(groups)):
            hidden = np.asarray(batch.hidden).reshape(-1, *batch.hidden.shape[2:])
            yield {
                index: hidden[row, column : column + len(groups[index].tokens)]
                for index, (row, column) in batch.places.items()
            }


def _embed_rows(
    embeddings: Embeddings,
    zero: Float[Array, ""],
    tokens: Int[Array, "rows tokens 3"],
    group: Int[Array, "rows tokens"],
    part: Int[Array, "rows tokens"],
) -> tuple[Float[Array, "rows tokens width"], Bool[Array, "rows tokens tokens"]]:
    """`zero` carries the precision to compute in."""
    return embeddings(tokens).astype(jnp.result_type(zero)), visibility(group, part)


_embed = parallel(_embed_rows, (None, None, 0, 0, 0))
