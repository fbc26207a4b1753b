"""What a metric offers."""

from collections.abc import Sequence
from typing import Protocol

Comparison = tuple[Sequence[str], Sequence[str]]
"""Candidates, and the references that they are compared with."""


class Metric(Protocol):
    @property
    def signature(self) -> str:
        """Its settings, for a reader."""

    @property
    def identity(self) -> str:
        """All that its scores depend on, for the cache."""

    def verify(self) -> None:
        """Fetch and check what it needs, so that a fault shows before a long stage."""

    def __call__(self, comparisons: Sequence[Comparison]) -> list[list[float]]:
        """A score for each candidate, against the closest reference."""
