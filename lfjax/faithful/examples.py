"""Lists of cases as the training loop's examples, and their loss.

Each list fills the same few rows with as many of its cases as fit. So one program is compiled, and no device's share
of a step depends on another's.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from lfjax.devices import on_accelerator, own_share
from lfjax.faithful.cases import Case
from lfjax.faithful.inputs import NEITHER, SOURCE, TEXT, Encoded, encode
from lfjax.faithful.model import FaithfulReranker
from lfjax.models.layers import NO_DROPOUT, Dropout, with_rounded_products
from lfjax.models.packing import Rows, lay_out
from lfjax.rerank.layouts import Layouts
from lfjax.rerank.loss import margin_loss

ROWS, MOST_CASES = 2, 8
UNKNOWN = -1
_WEIGHT_OF_PLACES = 0.5


class PackedList(NamedTuple):
    tokens: Int[Array, "*lists rows width 3"]
    case: Int[Array, "*lists rows width"]
    """The case that each token belongs to. -1 is padding."""
    in_error: Int[Array, "*lists rows width"]
    """1, 0 or UNKNOWN."""
    faithful: Int[Array, "*lists cases"]
    """1, 0 or UNKNOWN."""
    quality: Float[Array, "*lists cases"]


def pack(cases: Iterable[Case], layouts: Layouts, width: int) -> PackedList:
    """The first cases that fit, each in the emptier row."""
    kept: list[tuple[Case, Encoded]] = []
    rows: Rows = [[] for _ in range(ROWS)]
    filled = np.zeros(ROWS, int)
    for case in cases:
        encoded, row = encode(layouts, case.form, case.text, case.context), int(filled.argmin())
        if filled[row] + len(encoded.tokens) <= width:
            rows[row].append(len(kept))
            filled[row] += len(encoded.tokens)
            kept.append((case, encoded))
        if len(kept) == MOST_CASES or filled.min() + len(encoded.tokens) // 2 > width:
            break
    tokens, numbers, places = lay_out([encoded.tokens for _, encoded in kept], rows, ROWS, width)
    in_error = np.full(numbers.shape, UNKNOWN, np.int8)
    faithful, quality = np.full(MOST_CASES, UNKNOWN, np.int8), np.zeros(MOST_CASES, np.float32)
    for number, (case, encoded) in enumerate(kept):
        row, column = places[number]
        in_error[row, column : column + len(encoded.tokens)] = _token_labels(case, encoded)
        faithful[number], quality[number] = UNKNOWN if case.faithful is None else case.faithful, case.quality
    arrays: Any = tokens, numbers.astype(np.int8), in_error, faithful, quality
    return PackedList(*arrays)


def _token_labels(case: Case, encoded: Encoded) -> Int[np.ndarray, "tokens"]:
    labels = np.full(len(encoded.tokens), UNKNOWN)
    # The text's words for a date or a term move the source's words from where the case has them.
    in_source = case.wrong_in_source if encoded.alignment.plain == case.form.plain else None
    for side, spans in (SOURCE, in_source), (TEXT, case.wrong_in_text):
        if spans is not None:
            labels[encoded.side == side] = encoded.within(side, spans)[encoded.side == side]
    if (labels == 1).any():
        labels[encoded.side == NEITHER] = 0
    return labels


def stacked(lists: Sequence[PackedList]) -> PackedList:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *lists)


class PackedLists:
    """Each epoch has as many lists, and its own."""

    def __init__(self, lists: PackedList, epochs: int, token_flops: float) -> None:
        self._lists, self._size = lists, len(lists.tokens) // epochs
        self.tokens = int((lists.case >= 0).sum()) // epochs
        self.flops, self.steps_per_call = 3 * token_flops * self.tokens, 32 if on_accelerator() else 4

    def __len__(self) -> int:
        return self._size

    def arrange(self, order: Int[np.ndarray, "steps batch"], epoch: int) -> Int[np.ndarray, "steps batch"]:
        return np.where(order >= 0, order + epoch * self._size, -1)

    def gather(self, indices: Int[np.ndarray, "all_devices *batch"]) -> tuple[None, PackedList]:
        return None, jax.tree.map(lambda array: array[own_share(indices)], self._lists)


class Objective(NamedTuple):
    margin: float
    dtype: np.dtype
    rounds: bool

    def of_lists(
        self, model: FaithfulReranker, lists: PackedList, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Float[Array, "lists"], Float[Array, "lists cases"]]:
        """Each list's loss, and the scores of its cases."""
        tokens, case = (array.reshape(-1, *array.shape[2:]) for array in (lists.tokens, lists.case))
        model = with_rounded_products(model) if self.rounds else model
        outputs = model(tokens, case[:, :, None] == case[:, None, :], self.dtype, dropout)
        return jax.vmap(self._of_list)(outputs.reshape(len(lists.tokens), -1, 2), lists)

    def _of_list(
        self, outputs: Float[Array, "tokens 2"], own: PackedList
    ) -> tuple[Float[Array, ""], Float[Array, "cases"]]:
        heads, errors = outputs.T
        member = own.case.ravel() == jnp.arange(MOST_CASES)[:, None]
        real, in_error = member.any(1), own.in_error.ravel()
        log_odds = -jax.nn.logsumexp(jnp.where(member, errors, -1e9), axis=1)
        # Likeness to a reference must not teach the model that a paraphrase is an error.
        scores = heads[member.argmax(1)] + jax.lax.stop_gradient(jax.nn.log_sigmoid(log_odds))
        ranking = margin_loss(scores, own.quality, real, self.margin)

        # Right and wrong weigh alike in each list, however many of each it has.
        verdicts = optax.sigmoid_binary_cross_entropy(log_odds, own.faithful == 1)
        judging = (_mean(verdicts, own.faithful == 1) + _mean(verdicts, own.faithful == 0)) / 2

        places = optax.sigmoid_binary_cross_entropy(errors, in_error == 1)
        found, cleared = _mean(places, member & (in_error == 1)), jnp.where(member & (in_error == 0), places, 0).sum(1)
        return ranking + judging + _WEIGHT_OF_PLACES * _mean(found + cleared, real), scores


def lists_loss(
    model: FaithfulReranker,
    _: None,
    lists: PackedList,
    index: Int[Array, "lists"],
    key: Array,
    *,
    objective: Objective,
    rate: float,
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    rows = (index[:, None] * ROWS + jnp.arange(ROWS)).reshape(-1, 1)
    dropout = Dropout.of(key, rate).fold_in(rows).fold_in(jnp.arange(lists.case.shape[-1]))
    return objective.of_lists(model, lists, dropout)[0].sum(where=index >= 0), (index >= 0).sum()


def _mean(values: Float[Array, "n"], chosen: Array) -> Float[Array, "*groups"]:
    return jnp.where(chosen, values, 0).sum(-1) / jnp.maximum(chosen.sum(-1), 1)
