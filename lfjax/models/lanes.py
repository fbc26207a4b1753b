"""The device side of decoding: a key-value cache in lanes, one for each prompt in flight.

One layer is compiled and called for each in turn, so a new shape costs a fraction of a second.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lfjax.batching import round_up
from lfjax.models.llama import KeyValues, Llama, Placement, RMSNorm

COLUMN_STEP = 64
_PREFILL_CHUNK = 256
_PREFILL_STEP = 32
_VOCABULARY_BLOCK = 256


class Lanes:
    def __init__(self, model: Llama, lanes: int, columns: int) -> None:
        self._model = model
        self._embedding = model.embedding.get_value()
        # Flattened once: walking a module costs more than launching its program.
        self._layers = [jax.tree.leaves(layer) for layer in model.layers]
        self._layer_structure = jax.tree.structure(model.layers[0])
        self.lanes, self.columns = lanes, round_up(columns, COLUMN_STEP)
        heads, width = model.config.kv_heads, model.config.head_width
        shapes = (lanes, heads, width, self.columns), (lanes, heads, self.columns, width)
        self._caches = [KeyValues(*(jnp.zeros(shape, self._embedding.dtype) for shape in shapes)) for _ in model.layers]

    def widen(self, columns: int) -> None:
        """Make room for at least `columns` tokens in every lane."""
        if (extra := round_up(columns, COLUMN_STEP) - self.columns) > 0:
            self.columns += extra
            for index, cache in enumerate(self._caches):
                self._caches[index] = _pad_columns(cache, extra)

    def prefill(self, lane: int, tokens: Sequence[int], donor: int, shared: int) -> None:
        """Put `tokens` in a lane. The first `shared` of them are copied from the lane `donor`."""
        caches = _take_lane(self._caches, donor)
        for start in range(shared, len(tokens), _PREFILL_CHUNK):
            chunk = tokens[start : start + _PREFILL_CHUNK]
            seat = np.arange(round_up(len(chunk), _PREFILL_STEP), dtype=np.int32)
            position = start + seat
            # A chunk attends only as far as its own end, which halves the work on a long prompt.
            reach = min(round_up(start + len(chunk), _PREFILL_CHUNK + _PREFILL_STEP), self.columns)
            visible = np.arange(reach) <= position[None, :, None]
            place = (position, (seat >= len(chunk)).astype(np.int32), position, seat, visible)
            self._forward(np.pad(np.array(chunk, np.int32), (0, len(seat) - len(chunk))), caches, place)
        self._caches = _put_lane(self._caches, caches, lane)

    def step(
        self,
        tokens: Int[np.ndarray, "tokens"],
        place: Sequence[np.ndarray],
        uniforms: Float[np.ndarray, "tokens draws"],
        temperature: float,
    ) -> tuple[Int[np.ndarray, "tokens draws"], Float[np.ndarray, "tokens draws"]]:
        """Feed tokens, placed as `Placement` says. Return one successor for each uniform, with its log-probability."""
        hidden = self._forward(tokens, self._caches, place)
        return jax.device_get(_draw(self._model.norm, self._model.output_weight, hidden, uniforms, temperature))

    def _forward(
        self, tokens: Int[np.ndarray, "tokens"], caches: list[KeyValues], place: Sequence[np.ndarray]
    ) -> Float[Array, "width tokens"]:
        placement = Placement(*jax.device_put(place))
        hidden = _embed(self._embedding, tokens)
        for index, layer in enumerate(self._layers):
            hidden, caches[index] = _run_layer(self._layer_structure, layer, hidden, caches[index], placement)
        return hidden


@jax.jit
def _embed(embedding: Float[Array, "vocabulary width"], tokens: Int[Array, "tokens"]) -> Float[Array, "width tokens"]:
    return embedding[tokens].T


@functools.partial(jax.jit, static_argnums=0, donate_argnums=3)
def _run_layer(
    structure: jax.tree_util.PyTreeDef,
    leaves: list[Array],
    hidden: Float[Array, "width tokens"],
    cache: KeyValues,
    place: Placement,
) -> tuple[Float[Array, "width tokens"], KeyValues]:
    return jax.tree.unflatten(structure, leaves)(hidden, cache, place)


@functools.partial(jax.jit, static_argnums=1)
def _pad_columns(cache: KeyValues, extra: int) -> KeyValues:
    none, more = (0, 0), (0, extra)
    return KeyValues(jnp.pad(cache.keys, (none, none, none, more)), jnp.pad(cache.values, (none, none, more, none)))


@jax.jit
def _take_lane(caches: list[KeyValues], lane: int) -> list[KeyValues]:
    return jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, lane, 1), caches)


@functools.partial(jax.jit, donate_argnums=0)
def _put_lane(caches: list[KeyValues], single: list[KeyValues], lane: int) -> list[KeyValues]:
    return jax.tree.map(lambda array, one: jax.lax.dynamic_update_slice_in_dim(array, one, lane, 0), caches, single)


@jax.jit
def _draw(
    norm: RMSNorm,
    weight: Float[Array, "vocabulary width"],
    hidden: Float[Array, "width tokens"],
    uniforms: Float[Array, "tokens draws"],
    temperature: float,
) -> tuple[Int[Array, "tokens draws"], Float[Array, "tokens draws"]]:
    logits = jax.lax.optimization_barrier(jnp.matmul(weight, norm(hidden), preferred_element_type=jnp.float32)).T
    logits -= logits.max(-1, keepdims=True)
    drawn = inverse_cdf(jnp.exp(logits / jnp.maximum(temperature, 1e-6)), uniforms)
    return drawn, jnp.take_along_axis(logits, drawn, -1) - jnp.log(jnp.exp(logits).sum(-1, keepdims=True))


def inverse_cdf(
    weights: Float[Array, "tokens vocabulary"], uniforms: Float[Array, "tokens draws"]
) -> Int[Array, "tokens draws"]:
    """Sample in proportion to `weights`: a block first, then within it, so that no sum runs over the vocabulary."""
    padded = jnp.pad(weights, ((0, 0), (0, -weights.shape[1] % _VOCABULARY_BLOCK)))
    blocks = padded.reshape(len(weights), -1, _VOCABULARY_BLOCK)
    totals = blocks.sum(-1)[:, None]
    block, rest = _locate(totals, uniforms * totals.sum(-1))
    offset, _ = _locate(blocks[jnp.arange(len(weights))[:, None], block], rest)
    return block * _VOCABULARY_BLOCK + offset


def _locate(
    weights: Float[Array, "tokens #draws n"], target: Float[Array, "tokens draws"]
) -> tuple[Int[Array, "tokens draws"], Float[Array, "tokens draws"]]:
    """The last entry with weight that starts at or below `target`, and how far into it the target lies."""
    starts = jnp.cumsum(weights, -1) - weights
    first = jnp.argmax(weights > 0, -1)[..., None]
    index = jnp.where((weights > 0) & (starts <= target[..., None]), jnp.arange(weights.shape[-1]), first).max(-1)
    return index, target - jnp.take_along_axis(starts, index[..., None], -1)[..., 0]
