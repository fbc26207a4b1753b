"""A stage of a run, as it declares itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lfjax.config import Config
from lfjax.run.workspace import Workspace


class Plan(NamedTuple):
    lines: Sequence[str] = ()
    flops: float = 0.0
    """Roughly what this machine will compute."""


@dataclass(frozen=True)
class Stage:
    name: str
    reads: tuple[str, ...]
    """The config fields that its files depend on, by prefix. Once it has begun, they cannot change."""
    writes: tuple[str, ...]
    """Its files, as patterns in the run's folder."""
    pending: Callable[[Workspace], bool]
    build: Callable[[Workspace], object]
    applies: Callable[[Config], bool] = lambda config: True
    """Of two stages that write the same files, which one a run has."""
    plan: Callable[[Workspace], Plan] = lambda work: Plan()
    """Says what it will do, and refuses rows or models that cannot serve. It fetches no weights and sends no text."""
    check: Callable[[Workspace], None] = lambda work: None
    """Fetches and verifies every tensor, tokenizer and template that `build` could trip on."""
