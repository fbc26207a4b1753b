"""Compare the methods: means, intervals and significance, from what each picked."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from lfjax.config import Config
from lfjax.data.rows import Candidate, Row, one_line
from lfjax.evaluation.results import Comparison
from lfjax.metrics.scores import Scores
from lfjax.metrics.statistics import intervals, p_value

Measure = Callable[[Sequence[Row]], dict[str, Scores]]
"""Gives each metric's scores for the rows' candidates."""

Picks = dict[str, list[list[int]]]
"""For each method and row, the candidates that tie for first place."""


class Picked(NamedTuple):
    """What each method scored by one metric, on the rows that the metric applies to."""

    places: list[int]
    sources: list[str]
    methods: list[str]
    scores: Float[np.ndarray, "rows methods"]

    def columns(self) -> dict[str, Float[np.ndarray, "rows"]]:
        return dict(zip(self.methods, self.scores.T, strict=True))


def picked_scores(rows: Sequence[Row], picks: Picks, measured: Scores) -> Picked:
    """A tie scores its expectation. A row with no candidates has one score, that of an empty output."""
    columns = {place: column for place, column in enumerate(measured) if column}
    scores = [
        [np.mean([column[index] for index in tied[place] or [0]]) for tied in picks.values()]
        for place, column in columns.items()
    ]
    return Picked(list(columns), [one_line(rows[place].source) for place in columns], list(picks), np.array(scores))


def scored_texts(rows: Sequence[Row], texts: Mapping[str, Sequence[str]], measure: Measure) -> dict[str, Picked]:
    """By metric, what each method scored with its own text for each row."""
    lists = [
        row.with_candidates([Candidate(text=text) for text in dict.fromkeys(some)])
        for row, *some in zip(rows, *texts.values(), strict=True)
    ]
    picks = {name: [[row.texts.index(t)] for row, t in zip(lists, own, strict=True)] for name, own in texts.items()}
    return {metric: picked_scores(lists, picks, scores) for metric, scores in measure(lists).items()}


def compare(picked: Mapping[str, Picked], trained_on: Collection[str], config: Config) -> Comparison:
    results: Any = {}
    for metric, found in picked.items():
        results["baseline"] = next(method for method in ("initial", "generator", "random") if method in found.methods)
        for section, values in _sections(found, trained_on, found.methods.index(results["baseline"]), config).items():
            for method, value in zip(found.methods, values, strict=True):
                results.setdefault(section, {}).setdefault(method, {})[metric] = value
    return results


def _sections(picked: Picked, trained_on: Collection[str], base: int, config: Config) -> dict[str, list[Any]]:
    _, sources, methods, scores = picked
    means, repeats, resampling = scores.mean(0), Counter(sources), (config.evaluate.resamples, config.data.seed)
    sections = {
        "methods": means.tolist(),
        "intervals": intervals(scores, sources, *resampling),
        "p_values": [p_value(column - scores[:, base], sources, *resampling) for column in scores.T],
        "per_source": np.average(scores, 0, [1 / repeats[source] for source in sources]).tolist(),
    }
    if "oracle" in methods and (gap := means[methods.index("oracle")] - means[base]) > 0:
        sections["gap_closed"] = ((means - means[base]) / gap).tolist()
    seen = np.array([source in trained_on for source in sources])
    for name, chosen in ("seen", seen), ("unseen", ~seen):
        if chosen.any():
            sections[name] = scores[chosen].mean(0).tolist()
    return sections
