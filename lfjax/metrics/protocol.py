"""What a metric offers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol


class Comparison(NamedTuple):
    """Candidates, and what they are judged against."""

    texts: Sequence[str]
    references: Sequence[str]
    source: str = ""


class Metric(Protocol):
    needs_references: bool
    token_parameters: int
    """Roughly the weights that a candidate's token is multiplied by, for the plan."""

    @property
    def signature(self) -> str:
        """Its settings, for a reader."""

    @property
    def identity(self) -> str | None:
        """All that its scores depend on, for the cache; None if that cannot be known."""

    def verify(self) -> None:
        """Fetch and check what it needs, so that a fault shows before a long stage."""

    def __call__(self, comparisons: Sequence[Comparison]) -> list[list[float]]:
        """A score for each candidate."""


def against_closest(
    comparisons: Sequence[Comparison], score: Callable[[list[tuple[str, str]]], Sequence[float]]
) -> list[list[float]]:
    """Each candidate's best score over its references. `score` gets each distinct (candidate, reference) once."""
    pairs = list(dict.fromkeys((text, ref) for c in comparisons for ref in c.references for text in c.texts))
    scores = dict(zip(pairs, score(pairs), strict=True))
    return [[max(scores[text, ref] for ref in c.references) for text in c.texts] for c in comparisons]
