"""Bootstrap intervals and paired significance, resampling whole sources; and accuracy on pairs."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Shaped

from lfjax.cache import content_seed
from lfjax.data.rows import one_line

_COUNTS_AT_ONCE = 4_000_000


def fold_of(source: str, folds: int) -> int:
    return content_seed("fold", one_line(source)) % folds


def resampled_means(
    scores: Float[np.ndarray, "rows methods"], clusters: Sequence[str], resamples: int, seed: int
) -> Float[np.ndarray, "resamples methods"]:
    """Each method's mean over rows, in resamples that all methods share. A cluster's rows are drawn together."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(clusters))}
    cluster_of = np.array([numbers[name] for name in clusters])
    sums = np.zeros((len(numbers), scores.shape[1]))
    np.add.at(sums, cluster_of, scores)
    sizes = np.bincount(cluster_of)
    random = np.random.default_rng(seed)
    means = []
    step = max(1, _COUNTS_AT_ONCE // len(numbers))
    for start in range(0, resamples, step):
        counts = random.multinomial(len(numbers), np.full(len(numbers), 1 / len(numbers)), min(step, resamples - start))
        means.append(counts @ sums / (counts @ sizes)[:, None])
    return np.concatenate(means)


def interval(means: Float[np.ndarray, "resamples"]) -> list[float]:
    """The central 95%."""
    return np.percentile(means, [2.5, 97.5]).tolist()


def p_value(resampled_gaps: Float[np.ndarray, "resamples"]) -> float:
    """Two-sided: how readily the resampled gap between two methods reaches or crosses zero."""
    rarer = min(np.sum(resampled_gaps <= 1e-12), np.sum(resampled_gaps >= -1e-12))
    return float(min(1, 2 * (rarer + 1) / (len(resampled_gaps) + 1)))


def pairwise_accuracy(
    scores: Float[np.ndarray, "*lists n"], quality: Shaped[np.ndarray, "*lists n"]
) -> Float[np.ndarray, "*lists"]:
    """Of the pairs that differ in quality, the share that the scores order rightly. A tie counts half."""
    differ = quality[..., :, None] > quality[..., None, :]
    lead = np.sign(scores[..., :, None] - scores[..., None, :]).sum((-2, -1), float, where=differ)
    return 0.5 + 0.5 * lead / np.maximum(differ.sum((-2, -1)), 1)
