"""The layers that the models share. Weights keep PyTorch's shapes, and start as placeholders."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float


def placeholder(*shape: int) -> nnx.Param:
    """A parameter with a shape and no value yet: `weights.fill` supplies it."""
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32))


class Linear(nnx.Module):
    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        self.weight = placeholder(outputs, inputs)
        self.bias = placeholder(outputs) if bias else None

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        y = x.reshape(-1, x.shape[-1]) @ self.weight[...].astype(x.dtype).T
        y = y if self.bias is None else y + self.bias[...].astype(x.dtype)
        return y.reshape(*x.shape[:-1], -1)

    def on_columns(self, x: Float[Array, "inputs tokens"]) -> Float[Array, "outputs tokens"]:
        """The same map with tokens as columns. For few tokens it is up to 1.8x faster on a CPU,
        which repacks the right-hand side of every product."""
        y = self.weight[...].astype(x.dtype) @ x
        return y if self.bias is None else y + self.bias[...].astype(x.dtype)[:, None]


class LayerNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        self.weight = placeholder(width)
        self.bias = placeholder(width)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        centred = x.astype(jnp.float32) - x.mean(-1, keepdims=True, dtype=jnp.float32)
        normal = centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + self.epsilon)
        return (normal * self.weight[...] + self.bias[...]).astype(x.dtype)


def attend(
    queries: Float[Array, "*batch q d"],
    keys: Float[Array, "*batch k d"],
    values: Float[Array, "*batch k d"],
    visible: Bool[Array, "*#batch q k"],
) -> Float[Array, "*batch q d"]:
    """Attention on queries that are already scaled. A query that sees nothing stays finite."""
    scores = jnp.einsum("...qd,...kd->...qk", queries, keys, preferred_element_type=jnp.float32)
    # Added, not selected: a CPU then fuses the mask and softmax into the products.
    scores += jnp.where(visible, 0.0, -1e30)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    # Dividing after the product saves a pass over the largest array.
    mixed = jnp.einsum("...qk,...kd->...qd", weights.astype(values.dtype), values)
    return (mixed / weights.sum(-1, keepdims=True)).astype(values.dtype)


def dropout(x: Float[Array, "*shape"], rate: float, key: Array | None, site: int) -> Float[Array, "*shape"]:
    """Dropout, or nothing without a key. Each site that shares a key has its own number."""
    if key is None or rate == 0:
        return x
    return jnp.where(jax.random.bernoulli(jax.random.fold_in(key, site), 1 - rate, x.shape), x / (1 - rate), 0)
