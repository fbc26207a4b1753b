"""Run encoder layers over sequences packed into rows, on every device."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lfjax.batching import bucket, one_ahead, pack
from lfjax.devices import local_devices, on_accelerator, parallel, replicate
from lfjax.models.bert import Embeddings, EncoderLayer


class Group(NamedTuple):
    """A shared prefix, which may be empty, and then parts. A token sees the prefix and its own part."""

    tokens: Int[np.ndarray, "tokens 3"]
    """The id, position and type of each."""
    starts: Sequence[int]
    """Where each part begins."""


class Batch(NamedTuple):
    hidden: Float[Array, "devices rows tokens width"]
    visible: Bool[Array, "devices rows tokens tokens"]
    places: dict[int, tuple[int, int, int]]
    """For each group in the batch, by index: its device, row and first column."""


def make_tokens(ids: Sequence[int], positions: Any = None, types: Any = 0) -> Int[np.ndarray, "tokens 3"]:
    tokens = np.empty((len(ids), 3), np.int32)
    tokens[:, 0], tokens[:, 1], tokens[:, 2] = ids, np.arange(len(ids)) if positions is None else positions, types
    return tokens


def visibility(
    group: Int[Array, "*rows tokens"], part: Int[Array, "*rows tokens"]
) -> Bool[Array, "*rows tokens tokens"]:
    """Which tokens (last axis) each token sees. Part 0 is its group's prefix."""
    seen = part[..., None, :]
    return (group[..., :, None] == group[..., None, :]) & ((seen == 0) | (seen == part[..., :, None]))


def device_batches(lengths: Sequence[int]) -> Iterator[tuple[int, int, list[list[int]]]]:
    """Batches that suit the devices: the rows on each device, their width, and the indices in each row."""
    devices = len(local_devices())
    # A CPU pays for padding and wide rows, and is at its peak on 1,024 tokens; an accelerator pays for shapes.
    min_width, step, tokens = (256, 128, 65_536) if on_accelerator() else (128, 16, 1024)
    if sum(lengths) < 4 * tokens and not on_accelerator():  # too little work to repay a finer shape
        step *= 2
    for width, rows in pack(lengths, min_width=min_width, width_step=step, tokens=tokens, devices=devices):
        needed = -(-len(rows) // devices)
        height = 8 ** math.ceil(math.log2(max(needed, 8)) / 3) if on_accelerator() else bucket(needed)
        yield min(height, max(1, tokens // width)), width, rows


class PackedEncoder:
    """Embeddings and some layers, without dropout. One layer is compiled for each shape, and serves them all."""

    def __init__(self, embeddings: Embeddings, layers: Sequence[EncoderLayer], dtype: np.dtype) -> None:
        # Flattened once: walking a module costs more than launching its program.
        self._embeddings, self._layers = replicate((embeddings, [jax.tree.leaves(layer) for layer in layers]))
        self._structure = jax.tree.structure(layers[0]) if layers else None
        self._zero = np.zeros((), dtype)
        self.dtype, self.width = dtype, embeddings.width

    def batches(self, groups: Sequence[Group]) -> Iterator[Batch]:
        devices = len(local_devices())
        lengths = [len(group.tokens) for group in groups]
        for height, width, rows in device_batches(lengths):
            packed = np.zeros((devices, height, width, 3), np.int32)
            group_of, part_of = np.zeros((2, devices, height, width), np.int32)
            places = {}
            for number, indices in enumerate(rows):
                (row, device), column = divmod(number, devices), 0
                for index in indices:
                    span = np.s_[device, row, column : column + lengths[index]]
                    packed[span], group_of[span] = groups[index].tokens, index + 1
                    for start in groups[index].starts:
                        part_of[device, row, column + start : column + lengths[index]] += 1
                    places[index] = device, row, column
                    column += lengths[index]
            hidden, visible = _embed(self._embeddings, self._zero, packed, group_of, part_of)
            for layer in self._layers:
                hidden = _layer_program(self._structure)(layer, hidden, visible)
            yield Batch(hidden, visible, places)

    def outputs(self, groups: Sequence[Group]) -> Iterator[dict[int, Float[np.ndarray, "tokens width"]]]:
        """The states of each batch's groups, by index."""
        for batch in one_ahead(self.batches(groups)):
            hidden = np.asarray(batch.hidden)
            yield {
                index: hidden[device, row, column : column + len(groups[index].tokens)]
                for index, (device, row, column) in batch.places.items()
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


@functools.cache
def _layer_program(structure: jax.tree_util.PyTreeDef) -> Callable[..., Array]:
    return parallel(lambda leaves, x, visible: jax.tree.unflatten(structure, leaves)(x, visible), (None, 0, 0))
