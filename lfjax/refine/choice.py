"""Whether `final` edits its pick, and how: decided by cross-validation on dev."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lfjax.metrics.statistics import fold_of
from lfjax.refine.rounds import Trace

_FOLDS = 5
# Editing costs calls and can spoil a good text, so its gain must be significant at 5%, one-sided.
_STANDARD_ERRORS = 1.645
_QUANTILES = (0.25, 0.5, 0.75)


class Choice(NamedTuple):
    method: str
    """none, gated or prog_refine."""
    threshold: float
    """The rise in the reranker's score that a gated row's edits must pass."""
    dev_gain: dict[str, list[float]]
    """For each method, the mean and the standard error of its gain in quality over dev's sources."""

    def filter(self, trace: Trace) -> Trace:
        return trace if self.method != "gated" or trace.gain > self.threshold else trace.rejected()


def choose(
    sources: Sequence[str],
    score_gain: Float[np.ndarray, "rows"],
    gated_gain: Float[np.ndarray, "rows"],
    ungated_gain: Float[np.ndarray, "rows"],
) -> Choice:
    """From each dev row's rise in score under `gated`, and its gains in quality with and without the gate."""

    def best_threshold(rows: np.ndarray) -> float:
        edited = score_gain[rows & (score_gain > 0)]
        options = [0.0, *(np.quantile(edited, _QUANTILES).tolist() if edited.size else ())]
        return max(options, key=lambda threshold: gated_gain.sum(where=rows & (score_gain > threshold)))

    folds = np.array([fold_of(source, _FOLDS) for source in sources])
    held_out = gated_gain * (score_gain > np.array([best_threshold(folds != fold) for fold in range(_FOLDS)])[folds])
    _, source_of, repeats = np.unique(sources, return_inverse=True, return_counts=True)
    gains = {}
    for method, gain in ("gated", held_out), ("prog_refine", ungated_gain):
        by_source = np.bincount(source_of, gain) / repeats
        error = by_source.std(ddof=1) / len(by_source) ** 0.5 if len(by_source) > 1 else abs(by_source[0])
        gains[method] = [float(by_source.mean()), float(error)]
    bounds = {"none": 0.0} | {method: mean - _STANDARD_ERRORS * error for method, (mean, error) in gains.items()}
    return Choice(max(bounds, key=bounds.__getitem__), best_threshold(folds >= 0), gains)
