"""Metrics by name, and their scores for rows."""

from collections.abc import Iterable, Mapping, Sequence

from lfjax.cache import cached_scores
from lfjax.config import MetricsConfig
from lfjax.data.rows import Row
from lfjax.metrics import lexical
from lfjax.metrics.protocol import Metric


def open_metrics(names: Iterable[str], config: MetricsConfig) -> dict[str, Metric]:
    """Find and check each metric's model. No weights load yet."""
    return {name: _open(name, config) for name in dict.fromkeys(names)}


def _open(name: str, config: MetricsConfig) -> Metric:
    if name == "bertscore":
        from lfjax.metrics.bertscore import BertScore  # the lexical metrics need no JAX

        return BertScore(config)
    return {"bleu": lexical.bleu, "chrf": lexical.chrf}[name]()


def metric_scores(rows: Sequence[Row], name: str, metric: Metric) -> list[list[float]]:
    """The metric for each candidate of rows that have references."""
    return cached_scores(metric.identity, [(row.texts, row.references) for row in rows], metric, f"Measuring {name}")


def with_metrics(rows: Sequence[Row], metrics: Mapping[str, Metric]) -> list[Row]:
    """The rows, each candidate of those with references having these scores in its "metrics" object."""
    places = [place for place, row in enumerate(rows) if row.references and row.candidates]
    scored = list(rows)
    for name, metric in metrics.items():
        for place, scores in zip(places, metric_scores([rows[place] for place in places], name, metric), strict=True):
            before = [candidate.metrics or {} for candidate in scored[place].candidates]
            merged = [known | {name: score} for known, score in zip(before, scores, strict=True)]
            scored[place] = scored[place].with_column("metrics", merged)
    return scored
