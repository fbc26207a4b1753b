"""A node's next tokens, with their log-probabilities, from logits whose columns are nodes."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_VOCABULARY_BLOCK = 256

Successors = tuple[Int[Array, "tokens n"], Float[Array, "tokens n"]]


@functools.partial(jax.jit, static_argnums=1)
def likeliest(logits: Float[Array, "vocabulary tokens"], count: int) -> Successors:
    top = logits.max(0)
    total = top + jnp.log(jnp.exp(logits - top).sum(0))
    if count == 1:  # the best block first: a CPU takes a maximum ten times as fast as its place
        size = max(size for size in range(1, _VOCABULARY_BLOCK + 1) if len(logits) % size == 0)
        blocks = logits.reshape(-1, size, logits.shape[1])
        block = blocks.max(1).argmax(0)
        first = block * size + blocks[block, :, jnp.arange(len(block))].argmax(1)
        return first[:, None], (top - total)[:, None]
    values, tokens = jax.lax.top_k(logits.T, count)
    return tokens, values - total[:, None]


@jax.jit
def sample(
    logits: Float[Array, "vocabulary tokens"], uniforms: Float[Array, "tokens n"], temperature: float
) -> Successors:
    """One successor for each uniform."""
    logits = logits.T - logits.max(0)[:, None]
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
