"""The selection methods. Each is a weighted sum of signals, and picks the highest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lfjax.selection.signals import Column, Signals, unmasked

Weights = dict[str, float]

SELECTORS = ("random", "self_consistency", "generator", "mbr", "parser", "reranker", "check", "combined", "fused")
FIXED: dict[str, Weights] = {
    "random": {},
    "self_consistency": {"count": 1.0},
    "generator": {"logprob": 1.0},
    "mbr": {"consensus": 1.0},
    "parser": {"parser": 1.0},
    "reranker": {"score": 1.0},
    "check": {"faithful": 1.0},
}
FUSED_WITHOUT_LOGPROB = "fused_without_logprob"
"""`fused`, weighed anew for lists in which no candidate has a log-probability."""

_DECIMALS = 12


@dataclass(frozen=True)
class Selection:
    weights: dict[str, Weights]
    """By method. Those that dev could not fit are absent."""
    preference: list[str]
    """The methods, the best on dev first."""
    dev_quality: dict[str, float]
    """Each method's cross-validated mean quality on dev."""

    @property
    def final(self) -> str:
        return "fused" if self.preference[0] == FUSED_WITHOUT_LOGPROB else self.preference[0]

    def weights_for(self, method: str, signals: Signals) -> Weights:
        if method == "fused" and not ("logprob" in signals and "fused" in self.weights):
            return self.weights[FUSED_WITHOUT_LOGPROB]
        return self.weights[method]

    def tied(self, method: str, signals: Signals) -> list[int]:
        """The candidates that share first place."""
        return best_of(self._ranking(method, signals))

    def method_for(self, signals: Signals) -> str:
        """`final` if it suits this list, and else `fused`, which makes do with any signals."""
        has_signals = self.weights_for(self.final, signals).keys() <= signals.keys()
        has_majority = self.final != "mbr" or len(signals["length"]) > 2  # two texts cannot outvote each other
        return self.final if has_signals and has_majority else "fused"

    def order(self, signals: Signals, texts: Sequence[str]) -> list[int]:
        """The candidates, best first and blanks last. A tie goes by the mix, the score and then the text."""
        methods = self.method_for(signals), "fused", "reranker"
        losses = [-self._ranking(method, signals).round(_DECIMALS) for method in methods]
        return sorted(range(len(texts)), key=lambda i: (not texts[i].strip(), *(loss[i] for loss in losses), texts[i]))

    def _ranking(self, method: str, signals: Signals) -> Column:
        """A literal rendering is the last resort, so it comes last."""
        return np.where(signals.get("literal", 0) == 1, -np.inf, mix(self.weights_for(method, signals), signals))


def mix(weights: Weights, signals: Signals) -> Column:
    return sum((weight * unmasked(signals, name) for name, weight in weights.items()), np.zeros_like(signals["length"]))


def best_of(values: Column) -> list[int]:
    return np.flatnonzero(values >= values.max(initial=-np.inf) - 10.0**-_DECIMALS).tolist()
