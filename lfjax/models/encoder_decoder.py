"""The one encoder-decoder. Its `Architecture` makes it a T5, a BART, an M2M100 or PRISM."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lfjax.models.layers import (
    ACTIVATIONS,
    NO_DROPOUT,
    Dropout,
    LayerNorm,
    Linear,
    RMSNorm,
    additive,
    attend,
    placeholder,
    wide_product,
)
from lfjax.models.products import rounded_product

States = Float[Array, "*batch width"]
Mask = Float[Array, "rows #heads queries keys"]

# BART and M2M100 count positions on from their padding token's id.
_FIRST_POSITION = 2


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    heads: int
    head_width: int
    layers: tuple[int, int]
    """In the encoder, and in the decoder. So is `mlp_width`."""
    mlp_width: tuple[int, int]
    activation: str
    positions: Literal["relative", "learned", "sinusoidal"]
    max_tokens: int
    start: int
    """The token that the decoder starts from."""
    end: int
    epsilon: float
    gated: bool = False
    norm_first: bool = True
    embedding_norm: bool = False
    tied: bool = True
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    buckets: int = 32
    max_distance: int = 128

    @property
    def is_t5(self) -> bool:
        """T5 has no biases, does not centre its norms and does not scale its attention."""
        return self.positions == "relative"

    @property
    def token_parameters(self) -> tuple[int, int]:
        """The weights that a source token and a target token are multiplied by."""
        attention = self.width * self.heads * self.head_width
        matrices = 3 if self.gated else 2
        encoder, decoder = (matrices * self.width * wide for wide in self.mlp_width)
        return (
            self.layers[0] * (4 * attention + encoder) + self.layers[1] * 2 * attention,
            self.layers[1] * (6 * attention + decoder) + self.width * self.vocabulary,
        )

    def norm(self) -> LayerNorm | RMSNorm:
        return (RMSNorm if self.is_t5 else LayerNorm)(self.width, self.epsilon)


class Tokens(NamedTuple):
    """One side of some examples, packed into rows."""

    ids: Int[Array, "*rows tokens"]
    position: Int[Array, "*#rows tokens"]
    example: Int[Array, "*rows tokens"]
    """-1 is padding."""
    reach: Int[Array, "*rows tokens"]
    """Targets form a tree in depth-first order: a token is seen from its own column up to this one."""

    def sees(self, other: "Tokens") -> Bool[Array, "rows tokens other_tokens"]:
        return self.example[:, :, None] == other.example[:, None, :]

    def ancestry(self) -> Bool[Array, "rows tokens tokens"]:
        column = jnp.arange(self.ids.shape[1])
        return (column <= column[:, None]) & (column[:, None] < self.reach[:, None, :])


class Attention(nnx.Module):
    def __init__(self, config: Architecture) -> None:
        self.heads, self.scale = config.heads, 1.0 if config.is_t5 else config.head_width**-0.5
        inner, bias = config.heads * config.head_width, not config.is_t5
        self.q = Linear(config.width, inner, bias=bias)
        self.k = Linear(config.width, inner, bias=bias)
        self.v = Linear(config.width, inner, bias=bias)
        self.o = Linear(inner, config.width, bias=bias)

    def queries(self, x: States) -> Float[Array, "*batch heads head_width"]:
        return self._split(self.q.adaptive(x)) * self.scale

    def keys_and_values(self, x: States) -> list[Float[Array, "*batch heads head_width"]]:
        return [self._split(linear.adaptive(x)) for linear in (self.k, self.v)]

    def __call__(self, x: States, seen: States, mask: Mask) -> States:
        q, k, v = (part.swapaxes(1, 2) for part in (self.queries(x), *self.keys_and_values(seen)))
        return self.o.adaptive(attend(q, k, v, mask).swapaxes(1, 2).reshape(*x.shape[:2], -1))

    def _split(self, x: Float[Array, "*batch inner"]) -> Float[Array, "*batch heads head_width"]:
        return x.reshape(*x.shape[:-1], self.heads, -1)


class Layer(nnx.Module):
    def __init__(self, config: Architecture, *, decoder: bool) -> None:
        self.config = config
        wide, bias = config.mlp_width[1 if decoder else 0], not config.is_t5
        self.attention, self.attention_norm = Attention(config), config.norm()
        self.cross = Attention(config) if decoder else None
        self.cross_norm = config.norm() if decoder else None
        self.gate = Linear(config.width, wide, bias=bias) if config.gated else None
        self.up, self.down = Linear(config.width, wide, bias=bias), Linear(wide, config.width, bias=bias)
        self.mlp_norm = config.norm()

    def __call__(
        self, x: States, mask: Mask, memory: tuple[States, Mask] | None = None, dropout: Dropout = NO_DROPOUT
    ) -> States:
        """`memory` is the encoder's output, and what each token sees of it."""
        return self.run(x, lambda own, y: own(y, y, mask), lambda cross, y: cross(y, *memory or ()), dropout)

    def run(
        self,
        x: States,
        attend_self: Callable[[Attention, States], States],
        attend_memory: Callable[[Attention, States], States],
        dropout: Dropout,
    ) -> States:
        def add(x: States, norm: LayerNorm | RMSNorm, site: int, branch: Callable[[States], States]) -> States:
            if self.config.norm_first:
                return x + dropout(branch(norm(x)), site)
            return norm(x + dropout(branch(x), site))

        x = add(x, self.attention_norm, 0, lambda y: attend_self(self.attention, y))
        if (cross := self.cross) and self.cross_norm:
            x = add(x, self.cross_norm, 1, lambda y: attend_memory(cross, y))
        return add(x, self.mlp_norm, 2, lambda y: self.down.adaptive(dropout(self._widen(y), 3)))

    def _widen(self, x: States) -> Float[Array, "*batch mlp_width"]:
        activation, wide = ACTIVATIONS[self.config.activation], self.up.adaptive(x)
        return activation(self.gate.adaptive(x)) * wide if self.gate else activation(wide)


class Ends(nnx.Module):
    """What the encoder or the decoder does before and after its layers."""

    def __init__(self, config: Architecture, *, decoder: bool) -> None:
        self.config, self.causal, self.rounds = config, decoder, False
        learned = config.positions == "learned"
        self.distance_bias = placeholder(config.buckets, config.heads) if config.is_t5 else None
        self.position = placeholder(config.max_tokens + _FIRST_POSITION, config.width) if learned else None
        self.input_norm = config.norm() if config.embedding_norm else None
        self.output_norm = config.norm() if config.norm_first else None

    def enter(self, embedded: States, position: Int[Array, "*batch"]) -> States:
        x = embedded * self.config.embedding_scale
        if self.position is not None:
            x += self.position[position + _FIRST_POSITION]
        elif self.config.positions == "sinusoidal":
            half = self.config.width // 2
            angle = (position + _FIRST_POSITION)[..., None] * (1e-4 ** (np.arange(half) / (half - 1))).astype("float32")
            x += jnp.concatenate([jnp.sin(angle), jnp.cos(angle)], -1)
        return self.input_norm(x) if self.input_norm else x

    def leave(self, x: States) -> States:
        return self.output_norm(x) if self.output_norm else x

    def mask(
        self,
        visible: Bool[Array, "rows queries keys"],
        query_position: Int[Array, "#rows queries"],
        key_position: Int[Array, "#rows keys"],
    ) -> Mask:
        mask, far = additive(visible)[:, None], self.config.max_distance
        if self.distance_bias is None:
            return mask
        ahead = jnp.clip(key_position[:, None, :] - query_position[:, :, None], -far, far)
        return mask + self.distance_bias[self._buckets()].T[:, ahead + far].swapaxes(0, 1)

    def _buckets(self) -> Int[np.ndarray, "distances"]:
        """T5's bucket for each distance from -max_distance to max_distance: exact when near, then logarithmic."""
        far, count = self.config.max_distance, self.config.buckets // (1 if self.causal else 2)
        ahead, exact = np.arange(-far, far + 1), count // 2
        distance = np.maximum(-ahead, 0) if self.causal else np.abs(ahead)
        scaled = np.log(np.maximum(distance, 1) / exact) / math.log(far / exact) * (count - exact)
        buckets = np.where(distance < exact, distance, np.minimum(exact + (scaled + 1e-9).astype(int), count - 1))
        return buckets if self.causal else np.where(ahead > 0, buckets + count, buckets)


class Stack(nnx.Module):
    def __init__(self, config: Architecture, *, decoder: bool) -> None:
        self.ends = Ends(config, decoder=decoder)
        self.layers = nnx.List(Layer(config, decoder=decoder) for _ in range(config.layers[1 if decoder else 0]))


class EncoderDecoder(nnx.Module):
    def __init__(self, config: Architecture) -> None:
        self.config = config
        self.embedding = placeholder(config.vocabulary, config.width)
        self.encoder, self.decoder = Stack(config, decoder=False), Stack(config, decoder=True)
        self.head = None if config.tied else placeholder(config.vocabulary, config.width)

    @property
    def output_weight(self) -> Float[Array, "vocabulary width"]:
        return (self.embedding if self.head is None else self.head).get_value()


def begin(ends: Ends, embedding: Float[Array, "vocabulary width"], tokens: Tokens) -> tuple[States, Mask]:
    """The input of a stack's first layer, and the mask of its self-attention."""
    visible = tokens.ancestry() if ends.causal else tokens.sees(tokens)
    return ends.enter(embedding[tokens.ids], tokens.position), ends.mask(visible, tokens.position, tokens.position)


def logits_of(x: States, ends: Ends, weight: Float[Array, "vocabulary width"]) -> Float[Array, "vocabulary tokens"]:
    """For states that have left the decoder. Tokens are columns: see `Linear.on_columns`."""
    rows = x.reshape(-1, x.shape[-1]) * ends.config.output_scale
    if ends.rounds:
        return rounded_product(weight, rows)
    return wide_product(weight, jax.lax.optimization_barrier(rows.T))
