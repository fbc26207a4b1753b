"""Quality labels: the sum of several metrics, each standardised over the training candidates."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from lfjax.data.rows import Row
from lfjax.metrics.protocol import Metric
from lfjax.metrics.scores import metric_scores

TRAINING_SPLITS: Collection[str] = ("train", "neighbours", "rewrites")


def needs_labels(row: Row) -> bool:
    return bool(row.candidates) and not row.has_quality


def standardise(
    scores: Sequence[Sequence[float]], sample: Sequence[Sequence[float]]
) -> list[Float[np.ndarray, "_candidates"]]:
    pooled = np.concatenate(sample)
    mean, spread = pooled.mean(), pooled.std() or 1.0
    return [(np.array(found) - mean) / spread for found in scores]


def label(
    splits: Mapping[str, Sequence[Row]], metrics: Mapping[str, Metric], in_training: Mapping[str, Metric] | None = None
) -> dict[str, list[Row]]:
    """Give a quality to each candidate that has none. The first split with such candidates sets the scale.

    `in_training` takes the place of some of the metrics in the training splits.
    """
    samples: dict[str, list[list[float]]] = {}
    labelled = {}
    for split, rows in splits.items():
        unlabelled = [row for row in rows if needs_labels(row)]
        chosen = {**metrics, **(in_training or {})} if split in TRAINING_SPLITS else metrics
        terms = []
        for name, metric in chosen.items() if unlabelled else ():
            scores = metric_scores(unlabelled, name, metric)
            terms.append(standardise(scores, samples.setdefault(name, scores)))
        quality = (np.sum(parts, axis=0).tolist() for parts in zip(*terms, strict=True))
        labelled[split] = [row.with_column("quality", next(quality)) if needs_labels(row) else row for row in rows]
    return labelled
