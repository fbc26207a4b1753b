"""What is known of each candidate without a reference: one table of signals."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import LITERAL, Row
from lfjax.selection.overlap import consensus
from lfjax.selection.precedent import Likeness, likeness

Column = Float[np.ndarray, "candidates"]
Signals = dict[str, Column]
"""One list's columns by name. NaN masks a candidate that lacks the signal, and one that all lack is absent."""

Model = Callable[[Sequence[Row]], list[list[float]]]
"""Gives a number to each candidate of each row."""


@dataclass
class Lists:
    """Rows with candidates, what the models said of them, and any work that several signals share."""

    rows: Sequence[Row]
    exemplars: Exemplars
    parser_probabilities: list[list[float]] | None

    @functools.cached_property
    def likeness(self) -> list[Likeness]:
        return likeness(self.rows, self.exemplars)

    def parsed(self) -> list[Column]:
        return [np.maximum(found, 1e-300) for found in self.parser_probabilities or ()]


class Signal(NamedTuple):
    measure: Callable[[Lists], Iterable[Sequence[float | None] | Column]]
    """Each list's values, with None for a candidate that has none. It gives no lists where its model is absent."""
    prior: float | None = 0.0
    """Its standardised weight in `fused` before any evidence, or None to leave it out."""
    trained: bool = False
    """Whether it saw the training rows, so that only dev can say what it is worth."""
    metric: str | None = None
    """The metric that it is akin to, which flatters a method that uses it."""


def _field(name: str) -> Callable[[Lists], Iterable[list[float | None]]]:
    return lambda lists: ([getattr(candidate, name) for candidate in row.candidates] for row in lists.rows)


def _draws(row: Row) -> Column:
    return np.array([candidate.count or 1 for candidate in row.candidates], float)


SIGNALS = {
    "score": Signal(_field("score"), prior=0.3, trained=True, metric="quality"),
    "faithful": Signal(_field("faithful"), prior=0.3, trained=True, metric="faithful"),
    "logprob": Signal(_field("logprob"), prior=0.3),
    "count": Signal(_field("count"), prior=None),
    "literal": Signal(lambda lists: ([c.origin == LITERAL or None for c in r.candidates] for r in lists.rows), None),
    "share": Signal(lambda lists: (draws / draws.sum() for draws in map(_draws, lists.rows))),
    "length": Signal(lambda lists: (np.log1p(list(map(len, row.texts))) for row in lists.rows)),
    "consensus": Signal(lambda lists: (consensus(row.texts, _draws(row)) for row in lists.rows), 0.3, metric="chrf"),
    "coverage": Signal(lambda lists: (found.coverage for found in lists.likeness), metric="chrf"),
    "precedent": Signal(lambda lists: (found.precedent for found in lists.likeness), metric="chrf"),
    "echo": Signal(lambda lists: (found.echo for found in lists.likeness), metric="chrf"),
    # Probabilities span many orders of magnitude, so they are compared as logarithms and mixed as shares.
    "parser": Signal(lambda lists: map(np.log, lists.parsed()), prior=None, trained=True, metric="parser"),
    "parser_share": Signal(lambda lists: (p / p.max() for p in lists.parsed()), 0.3, trained=True, metric="parser"),
}


class Measured(NamedTuple):
    row: Row
    """With what the reranker said of each candidate."""
    signals: Signals


@dataclass(frozen=True)
class SignalMeter:
    """Measures every signal whose model it has. A row never meets its own source among the exemplars."""

    exemplars: Exemplars
    reranker: Callable[[Sequence[Row]], list[Row]] = list
    """Writes its findings on the rows' candidates."""
    parser: Model | None = None

    def __call__(self, rows: Sequence[Row]) -> list[Measured]:
        measured = [Measured(row, {}) for row in rows]
        if not (places := [place for place, row in enumerate(rows) if row.candidates]):
            return measured
        with ThreadPoolExecutor(1) as helper:
            helper.submit(self.exemplars.prepare)  # while the devices work
            listed = self.reranker([rows[place] for place in places])
            lists = Lists(listed, self.exemplars, self.parser(listed) if self.parser else None)
        for place, row in zip(places, listed, strict=True):
            measured[place] = Measured(row, {})
        for name, signal in SIGNALS.items():
            for place, values in zip(places, signal.measure(lists), strict=False):
                if not np.isnan(column := np.array(values, float)).all():
                    measured[place].signals[name] = column
        return measured


def unmasked(signals: Signals, name: str) -> Column:
    """The column, with the list's mean where it is masked: a missing signal neither helps nor harms."""
    if (column := signals.get(name)) is None:
        return np.zeros_like(signals["length"])
    masked = np.isnan(column)
    return np.where(masked, column[~masked].mean(), column) if masked.any() else column


def mostly_known(names: Iterable[str], lists: Sequence[Signals]) -> bool:
    """Whether at least half of the lists have each of these signals."""
    return all(2 * sum(name in signals for signals in lists) >= len(lists) for name in names)
