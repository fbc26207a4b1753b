"""The confidence that runs of format 1 and 2 hold: how likely an output is to be as good as the median of dev's."""

from dataclasses import dataclass

import numpy as np

from lfjax.selection.signals import Signals


@dataclass(frozen=True)
class Confidence:
    """A logistic regression on a candidate's signals. One that a row lacks counts as dev's mean."""

    intercept: float
    weights: dict[str, float]
    means: dict[str, float]

    def __call__(self, signals: Signals, index: int) -> float:
        features = {name: column[index] for name, column in signals.items() if not np.isnan(column[index])}
        if len(signals["length"]) > 1:
            features["agreement"] = signals["consensus"].mean()
        else:
            features = {name: value for name, value in features.items() if name not in ("consensus", "share")}
        terms = (weight * (features[n] - self.means[n]) for n, weight in self.weights.items() if n in features)
        return float(0.5 + 0.5 * np.tanh((self.intercept + sum(terms)) / 2))
