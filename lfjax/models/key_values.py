"""The key-value cache of a decoder, in lanes: one for each prompt in flight."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lfjax.devices import on_accelerator
from lfjax.models.layers import attend


def cache_dtype(dtype: np.dtype) -> np.dtype:
    """A CPU would convert a whole bfloat16 cache to write one token in it."""
    return dtype if on_accelerator() else np.dtype(np.float32)


class Placement(NamedTuple):
    """Where each token of a step sits, and what it sees. Padding has a lane past the last."""

    position: Int[Array, "tokens"]
    lane: Int[Array, "tokens"]
    column: Int[Array, "tokens"]
    seat: Int[Array, "tokens"]
    """The token's place among its lane's queries."""
    visible: Bool[Array, "lanes seats first_columns"]


class KeyValues(NamedTuple):
    """One layer's cache. A lane holds a prompt and, in any order, the tokens drawn after it."""

    keys: Float[Array, "lanes kv_heads head_width columns"]
    values: Float[Array, "lanes kv_heads columns head_width"]

    @classmethod
    def empty(cls, lanes: int, heads: int, columns: int, width: int, dtype: np.dtype) -> "KeyValues":
        dtype = cache_dtype(dtype)
        return cls(jnp.zeros((lanes, heads, width, columns), dtype), jnp.zeros((lanes, heads, columns, width), dtype))

    def put(
        self,
        keys: Float[Array, "tokens kv_heads head_width"],
        values: Float[Array, "tokens kv_heads head_width"],
        lane: Int[Array, "tokens"],
        column: Int[Array, "tokens"],
    ) -> "KeyValues":
        return KeyValues(
            self.keys.at[lane, :, :, column].set(keys.astype(self.keys.dtype), mode="drop"),
            self.values.at[lane, :, column].set(values.astype(self.values.dtype), mode="drop"),
        )

    def attend(
        self,
        queries: Float[Array, "tokens heads head_width"],
        place: Placement,
        mask: Bool[Array, "lanes 1 #seats columns"] | Float[Array, "lanes #heads #seats columns"],
    ) -> Float[Array, "tokens heads_width"]:
        """Each token's attention over the first columns of its lane."""
        (tokens, heads, width), (lanes, seats, _), columns = queries.shape, place.visible.shape, mask.shape[-1]
        kv_heads = self.keys.shape[1]
        group = heads // kv_heads
        seated = jnp.zeros((lanes, seats, kv_heads, group, width), queries.dtype)
        seated = seated.at[place.lane, place.seat].set(queries.reshape(tokens, kv_heads, group, width), mode="drop")
        seated = seated.transpose(0, 2, 1, 3, 4).reshape(lanes, kv_heads, seats * group, width)
        keys, values = self.keys[..., :columns].swapaxes(2, 3), self.values[:, :, :columns]
        mixed = attend(seated.astype(keys.dtype), keys, values, jnp.repeat(mask, group, axis=2))
        mixed = mixed.reshape(lanes, kv_heads, seats, -1)
        return mixed.at[place.lane, :, place.seat].get(mode="clip").reshape(tokens, -1).astype(queries.dtype)
