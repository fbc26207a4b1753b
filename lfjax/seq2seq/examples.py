"""Pairs of token sequences as the training loop's examples, packed into rows, and their loss."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lfjax.batching import power_of_two, round_up
from lfjax.devices import on_accelerator, own_share
from lfjax.models.encoder_decoder import (
    Architecture,
    EncoderDecoder,
    Layer,
    Mask,
    Stack,
    States,
    Tokens,
    begin,
    logits_of,
)
from lfjax.models.layers import Noise, additive
from lfjax.models.pairs import Tree, lay_out

_ROW_TOKENS = 256
_WINDOW = 32
_FLOPS_A_CALL = 4e12


class Packed(NamedTuple):
    source: Tokens
    target: Tokens
    following: Int[Array, "*rows tokens"]
    """The token to predict at each of the target's."""


class PackedPairs:
    """A step's shape is one of a ladder, so that few are compiled."""

    def __init__(self, pairs: Sequence[tuple[Sequence[int], Sequence[int]]], config: Architecture, batch: int) -> None:
        self._pairs, self._start = pairs, config.start
        self._lengths = np.array([[len(side) for side in pair] for pair in pairs])
        self._flops = 6.0 * self._lengths @ config.token_parameters
        self.tokens, self.flops = int(self._lengths.sum()), float(self._flops.sum())
        # The cheaper side has room to spare, so that it is the dearer one that fills its rows.
        self._room = self._lengths.mean(0)
        self._room[np.argmin(self._room * config.token_parameters)] *= 1.2
        # A launch pays for its scratch memory, which on a CPU is a third of a step.
        fitting = 2 * _WINDOW if on_accelerator() else _FLOPS_A_CALL / (batch * self._flops.mean())
        self.steps_per_call = min(power_of_two(max(1, int(fitting / 2))), _WINDOW)

    def __len__(self) -> int:
        return len(self._pairs)

    def arrange(self, order: Int[np.ndarray, "steps batch"]) -> Int[np.ndarray, "steps batch"]:
        """Deal the pairs of every few full steps anew, so that the steps cost alike and fill one shape."""
        arranged, full = order.copy(), int((order >= 0).all(1).sum())
        for start in range(0, full, _WINDOW):
            window = arranged[start : min(start + _WINDOW, full)]
            dearest_first = window.ravel()[np.argsort(-self._flops[window.ravel()], kind="stable")]
            spent = np.zeros(len(window))
            for seat, hand in enumerate(dearest_first.reshape(-1, len(window))):
                window[np.argsort(spent, kind="stable"), seat] = hand
                spent += self._flops[window[:, seat]]
        return arranged

    def gather(self, indices: Int[np.ndarray, "all_devices *steps batch"]) -> tuple[None, Packed]:
        shares = [share[share >= 0].tolist() for share in indices.reshape(-1, indices.shape[-1])]
        batch = indices.shape[-1]
        height = int(np.clip(round(batch * self._room.max() / _ROW_TOKENS), 1, batch))
        growth, step = (1.5, 64) if on_accelerator() else (1.06, 8)
        for rung in itertools.count():
            widths = [round_up(int(room * batch / height * growth**rung), step) for room in self._room]
            if all(fits := [self._fit(share, height, np.array(widths)) for share in shares]):
                break
        own = own_share(np.arange(len(fits)).reshape(indices.shape[:-1]))
        packed = [self._pack(fits[share], height, widths) for share in own.flat]
        return None, jax.tree.map(lambda *parts: np.stack(parts).reshape(*own.shape, height, -1), *packed)

    def _fit(self, share: list[int], height: int, widths: Int[np.ndarray, "2"]) -> list[list[int]]:
        """Each row's examples, or no rows if they do not fit. The largest goes first, to the fullest row with room."""
        rows: list[list[int]] = [[] for _ in range(height)]
        filled = np.zeros((height, 2), int)
        for index in sorted(share, key=lambda index: -(self._lengths[index] / widths).max()):
            after = (filled + self._lengths[index]) / widths
            if not (has_room := after.max(1) <= 1).any():
                return []
            row = int(np.argmax(after.sum(1) * has_room))
            rows[row].append(index)
            filled[row] += self._lengths[index]
        return rows

    def _pack(self, rows: list[list[int]], height: int, widths: list[int]) -> Packed:
        def side(sequence: Any, width: int) -> Tokens:
            trees = {index: Tree.chain(sequence(*self._pairs[index])) for row in rows for index in row}
            return lay_out(trees, rows, height, width)[0]

        return Packed(
            side(lambda source, _: source, widths[0]),
            side(lambda _, target: [self._start, *target[:-1]], widths[1]),
            side(lambda _, target: target, widths[1]).ids,
        )


def pairs_loss(
    model: EncoderDecoder,
    _: None,
    batch: Packed,
    index: Int[Array, "pairs"],
    key: Array,
    *,
    rate: float,
    dtype: Any,
    recompute: bool = False,
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    """The cross-entropy of the target tokens, and their number."""

    def run(stack: Stack, tokens: Tokens, memory: tuple[States, Mask] | None) -> States:
        seed = jax.random.bits(jax.random.fold_in(key, stack.ends.causal), dtype=jnp.uint32)
        noise = Noise(seed, rate).fold_in(tokens.example).fold_in(tokens.position)
        # T5 sees only distances, so columns can stand for positions, and one bias serves every row.
        by_column = tokens._replace(position=jnp.arange(tokens.ids.shape[1])[None])
        x, mask = begin(stack.ends, model.embedding[...], by_column)
        x = noise(x.astype(dtype), 0)
        for number, layer in enumerate(stack.layers, 2):
            run_layer = functools.partial(Layer.__call__, noise=noise.fold_in(number))
            x = (jax.checkpoint(run_layer) if recompute else run_layer)(layer, x, mask, memory)
        return noise(stack.ends.leave(x), 1)

    memory = run(model.encoder, batch.source, None), additive(batch.target.sees(batch.source))[:, None]
    logits = logits_of(run(model.decoder, batch.target, memory), model.decoder.ends, model.output_weight)
    real = batch.target.example.ravel() >= 0
    right = jnp.arange(len(logits))[:, None] == batch.following.ravel()
    return (jax.nn.logsumexp(logits, 0) - jnp.where(right, logits, 0).sum(0)).sum(where=real), real.sum()
