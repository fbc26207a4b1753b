"""Fit `combined` and `fused`, and choose `final` by cross-validation on dev."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lfjax.metrics.statistics import FOLDS, fold_of
from lfjax.selection.methods import FIXED, FUSED_WITHOUT_LOGPROB, Selection, Weights, best_of, mix
from lfjax.selection.signals import SIGNALS, Signals, mostly_known, unmasked

# Each ridge's prior weighs as much as this many lists, so that a small dev split leaves the mix simple.
_PRIOR_LISTS = 10
# What being faithful is worth, in standard deviations of quality within a list.
_WORTH_OF_FAITHFUL = 8.0


class Example(NamedTuple):
    source: str
    signals: Signals
    quality: Float[np.ndarray, "candidates"]


def fit_selection(train: Sequence[Example], dev: Sequence[Example]) -> Selection:
    """Training lists help to weigh the signals that nothing was trained on. The others' weights are dev's alone."""
    signals = [example.signals for example in dev]
    present = [name for name in SIGNALS if any(name in found for found in signals)]
    fitters: dict[str, Callable[[Sequence[Example]], Weights]] = {
        FUSED_WITHOUT_LOGPROB: functools.partial(_fit_fused, [name for name in present if name != "logprob"], train)
    }
    if "logprob" in present:
        fitters["fused"] = functools.partial(_fit_fused, present, train)
    if mostly_known(["logprob"], signals):
        fitters["combined"] = _fit_combined
    known = [method for method, weights in FIXED.items() if mostly_known(weights, signals)]
    held_out = {method: _picked_quality(FIXED[method], dev) for method in known}
    held_out |= {method: _cross_validate(fitter, dev) for method, fitter in fitters.items()}

    # One small dev split crowns a method by luck too easily, so a rival must beat the mix by a standard error.
    default = held_out.get("fused", held_out[FUSED_WITHOUT_LOGPROB])
    gains = {method: quality - default for method, quality in held_out.items() if method != "random"}
    lead = {method: gain.mean() - gain.std() / len(dev) ** 0.5 for method, gain in gains.items()}
    # The mix without log-probabilities is a fallback, not a rival.
    lead[FUSED_WITHOUT_LOGPROB] = min(lead[FUSED_WITHOUT_LOGPROB], 0)
    return Selection(
        weights=FIXED | {method: fitter(dev) for method, fitter in fitters.items()},
        preference=sorted(lead, key=lambda method: (-lead[method], method != "fused", method != FUSED_WITHOUT_LOGPROB)),
        dev_quality={method: float(quality.mean()) for method, quality in held_out.items()},
    )


def faithful_first(selection: Selection, scale: float) -> Selection:
    """Labels of likeness to a reference hardly notice an error. So they decide only among texts about as faithful.

    A calibration with a small `scale` draws the chances together, and a difference between them then says more.
    """
    weights = dict(selection.weights)
    mixes = [method for method in ("fused", FUSED_WITHOUT_LOGPROB) if method in weights]
    for method in mixes:
        weights[method] = weights[method] | {
            "faithful": max(weights[method].get("faithful", 0), 0) + _WORTH_OF_FAITHFUL / scale
        }
    rest = [method for method in selection.preference if method not in mixes]
    return dataclasses.replace(selection, weights=weights, preference=[*mixes, *rest])


def _picked_quality(weights: Weights, examples: Sequence[Example]) -> Float[np.ndarray, "lists"]:
    return np.array([example.quality[best_of(mix(weights, example.signals))].mean() for example in examples])


def _cross_validate(
    fitter: Callable[[Sequence[Example]], Weights], dev: Sequence[Example]
) -> Float[np.ndarray, "lists"]:
    folds = np.array([fold_of(example.source, FOLDS) for example in dev])
    quality = np.empty(len(dev))
    for fold in set(folds):
        weights = fitter(list(itertools.compress(dev, folds != fold)))
        quality[folds == fold] = _picked_quality(weights, list(itertools.compress(dev, folds == fold)))
    return quality


def _fit_combined(dev: Sequence[Example]) -> Weights:
    """The paper's mix. Its grid is even in standardised units, since the two signals' scales are unrelated."""
    spread = _spread(_centred(dev, lambda e: _table(e, ["score", "logprob"]), 2))
    shares = sorted(np.linspace(0, 1, 21), key=lambda share: abs(share - 0.5))
    lambdas = [float(share / spread[0] / (share / spread[0] + (1 - share) / spread[1])) for share in shares]
    grid = [{"score": value, "logprob": 1 - value} for value in lambdas]
    return max(grid, key=lambda weights: _picked_quality(weights, dev).sum())


def _fit_fused(names: Sequence[str], train: Sequence[Example], dev: Sequence[Example]) -> Weights:
    """First the signals that were not trained, on all lists. Then their sum against the others, on dev."""
    priors = {name: prior for name in names if (prior := SIGNALS[name].prior) is not None}
    trained = {name: prior for name, prior in priors.items() if SIGNALS[name].trained}
    plain = {name: prior for name, prior in priors.items() if name not in trained}
    fitted = _ridge([*train, *dev], lambda e: _table(e, plain), list(plain.values()))
    weights = dict(zip(plain, fitted.tolist(), strict=True))
    share, *rest = _ridge(
        dev, lambda e: np.column_stack([mix(weights, e.signals), _table(e, trained)]), [0.4, *trained.values()]
    ).tolist()
    return {name: share * weight for name, weight in weights.items()} | dict(zip(trained, rest, strict=True))


def _table(example: Example, names: Iterable[str]) -> Float[np.ndarray, "candidates k"]:
    return np.stack([unmasked(example.signals, name) for name in names], axis=1)


def _ridge(
    examples: Sequence[Example], columns: Callable[[Example], Float[np.ndarray, "candidates k"]], prior: list[float]
) -> Float[np.ndarray, "k"]:
    """Regress quality on columns within lists, shrinking the standardised weights towards `prior`."""
    x, y = _centred(examples, columns, len(prior)), _centred(examples, lambda e: e.quality[:, None], 1)
    spread = _spread(x)
    x, y = x / spread, (y / _spread(y))[:, 0]
    pull = _PRIOR_LISTS * max(len(x), 1) / max(len(examples), 1)
    return np.linalg.solve(x.T @ x + pull * np.eye(len(prior)), x.T @ y + pull * np.array(prior)) / spread


def _centred(
    examples: Sequence[Example], columns: Callable[[Example], Float[np.ndarray, "candidates k"]], k: int
) -> Float[np.ndarray, "all_candidates k"]:
    return np.concatenate([np.empty((0, k)), *(found - found.mean(0) for found in map(columns, examples))])


def _spread(centred: Float[np.ndarray, "all_candidates k"]) -> Float[np.ndarray, "k"]:
    spread = np.sqrt(np.square(centred).sum(0) / max(len(centred), 1))
    return np.where(spread > 1e-9, spread, 1)
