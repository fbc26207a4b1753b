"""Fit `combined` and `fused`, and choose `final` by cross-validation on dev."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lfjax.cache import content_seed
from lfjax.selection.methods import FIXED, FUSED_WITHOUT_LOGPROB, Selection, Weights, best_of, mix
from lfjax.selection.signals import Signals

_FOLDS = 5
_TEXT_SIGNALS = ("consensus", "share", "coverage", "length", "precedent", "echo")
# Each ridge's prior weighs as much as this many lists, so that a small dev split leaves the mix simple.
_PRIOR_LISTS = 10


class Example(NamedTuple):
    source: str
    signals: Signals
    quality: Float[np.ndarray, "candidates"]


def fit_selection(train: Sequence[Example], dev: Sequence[Example]) -> Selection:
    """Training lists help to weigh the signals that nothing was trained on. The others' weights are dev's alone."""
    trained = ("score", *["parser_share"] * ("parser_share" in dev[0].signals))
    fitters: dict[str, Callable[[Sequence[Example]], Weights]] = {
        FUSED_WITHOUT_LOGPROB: functools.partial(_fit_fused, _TEXT_SIGNALS, trained, train)
    }
    if all("logprob" in example.signals for example in dev):
        with_logprob = [example for example in train if "logprob" in example.signals]
        fitters["fused"] = functools.partial(_fit_fused, (*_TEXT_SIGNALS, "logprob"), trained, with_logprob)
        fitters["combined"] = _fit_combined
    known = [method for method, weights in FIXED.items() if all(weights.keys() <= e.signals.keys() for e in dev)]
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


def _picked_quality(weights: Weights, examples: Sequence[Example]) -> Float[np.ndarray, "lists"]:
    return np.array([example.quality[best_of(mix(weights, example.signals))].mean() for example in examples])


def _cross_validate(
    fitter: Callable[[Sequence[Example]], Weights], dev: Sequence[Example]
) -> Float[np.ndarray, "lists"]:
    folds = np.array([content_seed(example.source) % _FOLDS for example in dev])
    quality = np.empty(len(dev))
    for fold in set(folds):
        inside, outside = (
            [dev[i] for i in np.flatnonzero(chosen).tolist()] for chosen in (folds == fold, folds != fold)
        )
        quality[folds == fold] = _picked_quality(fitter(outside), inside)
    return quality


def _fit_combined(dev: Sequence[Example]) -> Weights:
    """The paper's mix. Its grid is even in standardised units, since the two signals' scales are unrelated."""
    spread = _spread(_centred(dev, lambda e: np.stack([e.signals["score"], e.signals["logprob"]], axis=1), 2))
    shares = sorted(np.linspace(0, 1, 21), key=lambda share: abs(share - 0.5))
    lambdas = [float(share / spread[0] / (share / spread[0] + (1 - share) / spread[1])) for share in shares]
    grid = [{"score": value, "logprob": 1 - value} for value in lambdas]
    return max(grid, key=lambda weights: _picked_quality(weights, dev).sum())


def _fit_fused(
    names: tuple[str, ...], trained: tuple[str, ...], train: Sequence[Example], dev: Sequence[Example]
) -> Weights:
    prior = [0.3 if name in ("consensus", "logprob") else 0 for name in names]
    untrained = _ridge([*train, *dev], lambda e: np.stack([e.signals[name] for name in names], axis=1), prior)
    weights = dict(zip(names, untrained.tolist(), strict=True))
    share, *rest = _ridge(
        dev,
        lambda e: np.stack([mix(weights, e.signals), *(e.signals[name] for name in trained)], axis=1),
        [0.4] + [0.3] * len(trained),
    ).tolist()
    return {name: share * weight for name, weight in weights.items()} | dict(zip(trained, rest, strict=True))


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
