"""The layers that the models share. Weights keep PyTorch's shapes, and start as placeholders."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, UInt32

from lfjax.devices import in_full, local_devices, on_accelerator
from lfjax.models.products import rounded_product

M = TypeVar("M", bound=nnx.Module)

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),  # jax.nn.gelu's erfc is slower
    "gelu_new": functools.partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}
_FEW_TOKENS = 160


def placeholder(*shape: int) -> nnx.Param:
    """A parameter with a shape and no value yet: `weights.fill` supplies it."""
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32))


def wide_product(weight: Float[Array, "outputs inputs"], x: Float[Array, "inputs n"]) -> Float[Array, "outputs n"]:
    """A product in the precision of `x`, with a float32 result: only then does a CPU use its bfloat16 instructions."""
    return jnp.matmul(weight.astype(x.dtype), x, precision=in_full(x), preferred_element_type=jnp.float32)


class Linear(nnx.Module):
    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        self.weight = placeholder(outputs, inputs)
        self.bias = placeholder(outputs) if bias else None
        self.rounds = False

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        rows = x.reshape(-1, x.shape[-1])
        if self.rounds:
            y = rounded_product(rows, self.weight[...])
        else:
            y = jnp.matmul(rows, self.weight[...].astype(x.dtype).T, precision=in_full(x))
        y = y if self.bias is None else y + self.bias[...].astype(x.dtype)
        return y.reshape(*x.shape[:-1], -1)

    def on_columns(self, x: Float[Array, "inputs tokens"]) -> Float[Array, "outputs tokens"]:
        """The same map with tokens as columns. For few tokens it is up to 1.8x faster on a CPU,
        which repacks the right-hand side of every product."""
        y = wide_product(self.weight[...], x).astype(x.dtype)
        return y if self.bias is None else y + self.bias[...].astype(x.dtype)[:, None]

    def adaptive(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        """The same map, by way of `on_columns` where that is faster."""
        if on_accelerator() or self.rounds or x.size > _FEW_TOKENS * x.shape[-1]:
            return self(x)
        # The barriers stop XLA from folding the transposes into the product.
        columns = jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1]).T)
        return jax.lax.optimization_barrier(self.on_columns(columns)).T.reshape(*x.shape[:-1], -1)


def with_rounded_products(module: M) -> M:
    """A copy for float32 states, in which each linear map multiplies in bfloat16."""
    module = nnx.clone(module)
    module.set_attributes(rounds=True)
    return module


class RMSNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float, axis: int = -1) -> None:
        self.weight = placeholder(width)
        self.epsilon, self.axis = epsilon, axis

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        scale = jax.lax.rsqrt(jnp.square(x.astype(jnp.float32)).mean(self.axis, keepdims=True) + self.epsilon)
        weight = self.weight[...].astype(x.dtype)
        return (x * scale).astype(x.dtype) * (weight[:, None] if self.axis == 0 else weight)


class LayerNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        self.weight = placeholder(width)
        self.bias = placeholder(width)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        centred = x.astype(jnp.float32) - x.mean(-1, keepdims=True, dtype=jnp.float32)
        normal = centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + self.epsilon)
        return (normal * self.weight[...] + self.bias[...]).astype(x.dtype)


def additive(visible: Bool[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A mask that is added, not selected: a CPU then fuses it and the softmax into the products."""
    return jnp.where(visible, 0.0, -1e30)


def attend(
    queries: Float[Array, "*batch q d"],
    keys: Float[Array, "*batch k d"],
    values: Float[Array, "*batch k d"],
    mask: Bool[Array, "*#batch q k"] | Float[Array, "*#batch q k"],
) -> Float[Array, "*batch q d"]:
    """Attention on queries that are already scaled. A query that sees nothing stays finite."""
    scores = jnp.einsum(
        "...qd,...kd->...qk", queries, keys, precision=in_full(keys), preferred_element_type=jnp.float32
    )
    scores += additive(mask) if mask.dtype == bool else mask
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    # Dividing after the product saves a pass over the largest array.
    mixed = jnp.einsum("...qk,...kd->...qd", weights.astype(values.dtype), values, precision=in_full(values))
    return (mixed / weights.sum(-1, keepdims=True)).astype(values.dtype)


def attend_in_rows(
    queries: Float[Array, "rows tokens heads d"],
    keys: Float[Array, "rows tokens heads d"],
    values: Float[Array, "rows tokens heads d"],
    visible: Bool[Array, "rows tokens tokens"],
) -> Float[Array, "rows tokens heads d"]:
    """Scaled self-attention in which every token sees some token, fused where cuDNN can take it."""
    _, tokens, _, width = queries.shape
    capability = getattr(local_devices()[0], "compute_capability", "")  # AMD's start with gfx
    has_cudnn = capability[:1].isdigit() and float(capability) >= 8
    if has_cudnn and queries.dtype == jnp.bfloat16 and width in (64, 128) and tokens % 64 == 0:
        return jax.nn.dot_product_attention(queries, keys, values, mask=visible[:, None], implementation="cudnn")
    q, k, v = (part.swapaxes(1, 2) for part in (queries * width**-0.5, keys, values))
    return attend(q, k, v, visible[:, None]).swapaxes(1, 2)


class Dropout(NamedTuple):
    """Each token has a seed of its own, so neither its place in a packed row nor its device changes what is dropped.

    The bits are a hash of the seed, the site and the feature, which fuses into the arithmetic around it.
    """

    seeds: UInt32[Array, "*batch"] | None
    rate: float

    @classmethod
    def of(cls, key: Array, rate: float) -> "Dropout":
        return cls(jax.random.bits(key, dtype=jnp.uint32), rate)

    def fold_in(self, numbers: Int[Array, "*#batch"] | int) -> "Dropout":
        if self.seeds is None:
            return self
        return Dropout(_scramble(self.seeds ^ _scramble(jnp.asarray(numbers + 1).astype(jnp.uint32))), self.rate)

    def __call__(self, x: Float[Array, "*batch width"], site: int) -> Float[Array, "*batch width"]:
        """Each site that shares these seeds has a number of its own."""
        seeds = self.fold_in(site).seeds
        if seeds is None or self.rate == 0:
            return x
        features = np.arange(x.shape[-1], dtype=np.uint32) * np.uint32(0x9E3779B9)
        kept = _scramble(seeds[..., None] + features) >= np.uint32(self.rate * 2**32)
        return jnp.where(kept, x / (1 - self.rate), 0)


NO_DROPOUT = Dropout(None, 0.0)


def _scramble(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return bits ^ (bits >> 16)
