"""Quality labels: the sum of several metrics, each standardised over the training candidates."""

from collections.abc import Mapping, Sequence

import numpy as np

from lfjax.data.rows import Row
from lfjax.metrics.protocol import Metric
from lfjax.metrics.scores import metric_scores


def needs_labels(row: Row) -> bool:
    return bool(row.candidates) and not row.has_quality


def label(splits: Mapping[str, Sequence[Row]], metrics: Mapping[str, Metric]) -> dict[str, list[Row]]:
    """Give a quality to each candidate that has none. The first split with such candidates sets the scale."""
    unlabelled = {split: [row for row in rows if needs_labels(row)] for split, rows in splits.items()}
    rows = [row for some in unlabelled.values() for row in some]
    quality = [np.zeros(len(row.candidates)) for row in rows]
    if rows:
        scale_rows = next(len(some) for some in unlabelled.values() if some)
        for name, metric in metrics.items():
            scores = metric_scores(rows, name, metric)
            sample = np.concatenate(scores[:scale_rows])
            mean, spread = sample.mean(), sample.std() or 1.0
            for total, found in zip(quality, scores, strict=True):
                total += (np.array(found) - mean) / spread
    labels = iter(quality)
    return {
        split: [row.with_column("quality", next(labels).tolist()) if needs_labels(row) else row for row in some]
        for split, some in splits.items()
    }
