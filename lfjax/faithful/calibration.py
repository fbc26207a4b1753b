"""From the model's log-odds to the chance that a text is faithful."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from lfjax.metrics.statistics import pairwise_accuracy

_LEAST_AUC = 0.6
_FALSE_ALARMS = 0.03
# What the exact check finds is wrong about nine times in ten, whatever the model thinks.
_COST_OF_A_PROBLEM = 1.0
# The prior that the model's own odds are right weighs about as much as a few cases do.
_PULL = 2.0


@dataclass(frozen=True)
class Calibration:
    slope: float
    intercept: float
    alarm: float
    """Few of dev's right texts have lower log-odds. The model names problems only in a text that has."""
    languages: tuple[str, ...]
    """Those of the sources that it learnt from. On any other it has no evidence."""
    trusts_exact: bool = True
    """False where the exact check flags many of the references themselves, as it does if they spell out codes."""
    adjustment: tuple[float, float] = (1.0, 0.0)
    """A further slope and shift, which the config or the base run gives."""

    def __call__(self, log_odds: float, *, flagged: bool = False) -> float:
        scale, shift = self.adjustment
        fitted = scale * (self.slope * log_odds + self.intercept) + shift
        if flagged and self.trusts_exact:
            fitted = -np.logaddexp(0, -fitted) - _COST_OF_A_PROBLEM
        return float(np.exp(-np.logaddexp(0, -fitted)))


def alarm_level(log_odds: Float[np.ndarray, "cases"], faithful: Bool[np.ndarray, "cases"]) -> float:
    return float(np.quantile(log_odds[faithful], _FALSE_ALARMS))


def tells_apart(log_odds: Float[np.ndarray, "cases"], faithful: Bool[np.ndarray, "cases"]) -> bool:
    return bool(pairwise_accuracy(log_odds, faithful) >= _LEAST_AUC)


def fit_line(
    log_odds: Float[np.ndarray, "cases"], faithful: Bool[np.ndarray, "cases"], *, balanced: bool
) -> tuple[float, float]:
    """Platt's slope and intercept. If `balanced`, right and wrong cases weigh alike, however many each are."""
    from scipy.optimize import minimize

    weights = np.ones(len(faithful))
    if balanced:
        weights[~faithful] = faithful.sum() / (~faithful).sum()

    def loss(line: Float[np.ndarray, "2"]) -> float:
        fitted = line[0] * log_odds + line[1]
        return weights @ (np.logaddexp(0, fitted) - faithful * fitted) + _PULL * np.square(line - [1, 0]).sum() / 2

    slope, intercept = minimize(loss, np.array([1.0, 0.0]), bounds=[(0.01, None), (None, None)]).x
    return float(slope), float(intercept)
