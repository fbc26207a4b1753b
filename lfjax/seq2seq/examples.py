"""Pairs of token sequences as the training loop's examples, packed into rows, and their loss."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lfjax.batching import power_of_two, round_up
from lfjax.devices import on_accelerator, own_share
from lfjax.models.encoder_decoder import Architecture, EncoderDecoder, Mask, Stack, States, Tokens, begin, logits_of
from lfjax.models.layers import Dropout, additive, with_rounded_products
from lfjax.models.packing import Rows, fit_in_rows, lay_out
from lfjax.models.pairs import as_tokens, chain

_ROW_TOKENS = 256
_WINDOW = 32
_FLOPS_A_CALL = 4e12


class PairBatch(NamedTuple):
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
        # The cheap side has room to spare, so that it is the expensive one that fills its rows.
        self._room = self._lengths.mean(0)
        self._room[np.argmin(self._room * config.token_parameters)] *= 1.2
        # A launch pays for its scratch memory, which on a CPU is a third of a step.
        fitting = 2 * _WINDOW if on_accelerator() else _FLOPS_A_CALL / (batch * self._flops.mean())
        self.steps_per_call = min(power_of_two(max(1, int(fitting / 2))), _WINDOW)

    def __len__(self) -> int:
        return len(self._pairs)

    def arrange(self, order: Int[np.ndarray, "steps batch"], epoch: int) -> Int[np.ndarray, "steps batch"]:
        """Regroup the pairs of every few full steps, so that the steps cost alike and fill one shape."""
        arranged, full = order.copy(), int((order >= 0).all(1).sum())
        for start in range(0, full, _WINDOW):
            window = arranged[start : min(start + _WINDOW, full)]
            most_expensive_first = window.ravel()[np.argsort(-self._flops[window.ravel()], kind="stable")]
            spent = np.zeros(len(window))
            # In each round every step takes one pair, and the cheapest step so far takes the most expensive.
            for column, pairs in enumerate(most_expensive_first.reshape(-1, len(window))):
                window[np.argsort(spent, kind="stable"), column] = pairs
                spent += self._flops[window[:, column]]
        return arranged

    def gather(self, indices: Int[np.ndarray, "all_devices *steps batch"]) -> tuple[None, PairBatch]:
        shards = [shard[shard >= 0].tolist() for shard in indices.reshape(-1, indices.shape[-1])]
        batch = indices.shape[-1]
        height = int(np.clip(round(batch * self._room.max() / _ROW_TOKENS), 1, batch))
        growth, step = (1.5, 64) if on_accelerator() else (1.06, 8)
        for rung in itertools.count():
            widths = [round_up(int(room * batch / height * growth**rung), step) for room in self._room]
            fits = [fit_in_rows(self._lengths, shard, height, np.array(widths)) for shard in shards]
            if all(fits):
                break
        own = own_share(np.arange(len(fits)).reshape(indices.shape[:-1]))
        packed = [self._pack(fits[shard], height, widths) for shard in own.flat]
        return None, jax.tree.map(lambda *parts: np.stack(parts).reshape(*own.shape, height, -1), *packed)

    def _pack(self, rows: Rows, height: int, widths: list[int]) -> PairBatch:
        def side(sequences: dict[int, Sequence[int]], width: int) -> Tokens:
            return as_tokens(lay_out({index: chain(ids) for index, ids in sequences.items()}, rows, height, width))

        source = side({index: self._pairs[index][0] for row in rows for index in row}, widths[0])
        target = side({index: self._pairs[index][1] for row in rows for index in row}, widths[1])
        # Teacher forcing: the decoder reads each target one token late.
        shifted = np.where(target.position == 0, self._start, np.roll(target.ids, 1, axis=1))
        return PairBatch(source, target._replace(ids=shifted), target.ids)  # type: ignore[arg-type]


def pairs_loss(
    model: EncoderDecoder,
    _: None,
    batch: PairBatch,
    index: Int[Array, "pairs"],
    key: Array,
    *,
    rate: float,
    dtype: Any,
    recompute: bool = False,
    rounds: bool = False,
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    """The cross-entropy of the target tokens, and their number."""
    if rounds:
        model = with_rounded_products(model)

    def run(stack: Stack, tokens: Tokens, memory: tuple[States, Mask] | None) -> States:
        dropout = Dropout.of(jax.random.fold_in(key, stack.ends.causal), rate)
        dropout = dropout.fold_in(tokens.example).fold_in(tokens.position)
        # T5 sees only distances, so columns can stand for positions, and one bias serves every row.
        by_column = tokens._replace(position=jnp.arange(tokens.ids.shape[1])[None])
        x, mask = begin(stack.ends, model.embedding[...], by_column)
        x = dropout(x.astype(dtype), 0)

        def run_layer(layer: Any, x: States, seeds: Array | None) -> States:
            return layer(x, mask, memory, Dropout(seeds, rate))

        run_layer = jax.checkpoint(run_layer) if recompute else run_layer
        for number, layer in enumerate(stack.layers, 2):
            x = run_layer(layer, x, dropout.fold_in(number).seeds)
        return dropout(stack.ends.leave(x), 1)

    memory = run(model.encoder, batch.source, None), additive(batch.target.sees(batch.source))[:, None]
    logits = logits_of(run(model.decoder, batch.target, memory), model.decoder.ends, model.output_weight)
    real = batch.target.example.ravel() >= 0
    right = jnp.arange(len(logits))[:, None] == batch.following.ravel()
    return (jax.nn.logsumexp(logits, 0) - jnp.where(right, logits, 0).sum(0)).sum(where=real), real.sum()
