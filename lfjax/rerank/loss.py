"""The weighted pairwise margin loss."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


@jax.jit
def margin_loss(
    scores: Float[Array, "n"], quality: Float[Array, "n"], valid: Bool[Array, "n"], margin: float
) -> Float[Array, ""]:
    """The loss of one list, averaged over the ordered pairs of its valid candidates."""
    scores, quality = jnp.where(valid, scores, 0), jnp.where(valid, quality, 0)
    # Both orders count. With the better-first pairs alone, a constant scorer would have no loss.
    hinges = jax.nn.relu((quality[None, :] - quality[:, None]) * (scores[:, None] - scores[None, :] + margin))
    size = valid.sum()
    return hinges.sum(where=valid[:, None] & valid[None, :]) / jnp.maximum(size * (size - 1), 1)
