"""The selection methods. Each is a weighted sum of signals, and picks the highest."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from lfjax.selection.signals import Signals

Weights = dict[str, float]

METHODS = ("random", "self_consistency", "generator", "mbr", "parser", "reranker", "combined", "fused")
FIXED: dict[str, Weights] = {
    "random": {},
    "self_consistency": {"count": 1.0},
    "generator": {"logprob": 1.0},
    "mbr": {"consensus": 1.0},
    "parser": {"parser": 1.0},
    "reranker": {"score": 1.0},
}
FUSED_WITHOUT_LOGPROB = "fused_without_logprob"


@dataclass(frozen=True)
class Selection:
    weights: dict[str, Weights]
    """By method. Those that dev could not fit are absent."""
    preference: list[str]
    """`final` is the first of these that a row's signals allow."""
    dev_quality: dict[str, float]
    """Each method's cross-validated mean quality on dev."""

    def applies(self, method: str, signals: Collection[str]) -> bool:
        return any(self._fits(variant, signals) for variant in _variants(method))

    def tied(self, method: str, signals: Signals) -> list[int]:
        """The candidates that share first place."""
        variant = next(variant for variant in _variants(method) if self._fits(variant, signals))
        return best_of(mix(self.weights[variant], signals))

    def signals_of(self, method: str) -> set[str]:
        return {name for variant in _variants(method) for name in self.weights.get(variant, {})}

    def best_for(self, signals: Collection[str]) -> str:
        return next(method for method in self.preference if self._fits(method, signals))

    def order(self, signals: Signals) -> list[int]:
        """The candidates as `final` prefers them."""
        values = mix(self.weights[self.best_for(signals)], signals)
        return np.argsort(-np.minimum(values, values.max() - 1e-12), kind="stable").tolist()

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def _fits(self, method: str, signals: Collection[str]) -> bool:
        return method in self.weights and all(name in signals for name in self.weights[method])


def mix(weights: Weights, signals: Signals) -> Float[np.ndarray, "candidates"]:
    return sum((weight * signals[name] for name, weight in weights.items()), np.zeros_like(signals["length"]))


def best_of(values: Float[np.ndarray, "candidates"]) -> list[int]:
    return np.flatnonzero(values >= values.max(initial=-np.inf) - 1e-12).tolist()


def _variants(method: str) -> tuple[str, ...]:
    return (method, FUSED_WITHOUT_LOGPROB) if method == "fused" else (method,)
