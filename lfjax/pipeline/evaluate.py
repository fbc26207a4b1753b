"""`evaluate`: every selection method on the test rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lfjax.config import METRICS, Config
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row, one_line
from lfjax.devices import keep_compiled_programs
from lfjax.generate.judge import judge
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm
from lfjax.metrics.scores import open_metrics, with_metrics
from lfjax.metrics.statistics import interval, p_value, resampled_means
from lfjax.pipeline.folder import RunFolder, read_json, write_json, write_rows
from lfjax.pipeline.run import Run
from lfjax.selection.methods import FUSED_WITHOUT_LOGPROB, METHODS, Selection, best_of
from lfjax.selection.signals import OVERLAP_SIGNALS, Signals

Picks = dict[str, list[list[int]]]
"""For each method and row, the candidates that tie for first place."""


def evaluate(workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Evaluate a finished run, write its predictions and results, and return the results.

    `overrides` may change what is reported, as in {"evaluate.metrics": ["bertscore"]}.
    """
    folder = RunFolder(workdir)
    config = folder.finished_config(overrides or {}, ("evaluate.", "metrics.", "judge.", "llm."))
    keep_compiled_programs()
    with folder.locked():
        return evaluate_run(folder, config)


def reported_metrics(config: Config, rows: Sequence[Row]) -> list[str]:
    """The metrics asked for, and always one that neither the labels nor the selectors use, if there is one."""
    if not any(row.references for row in rows):
        return []
    unused = [name for name in METRICS if name not in (*config.quality.metrics, "chrf")]
    asked = list(dict.fromkeys(config.evaluate.metrics))
    return asked if set(asked) & set(unused) else asked + unused[:1]


def evaluate_run(folder: RunFolder, config: Config) -> dict[str, Any]:
    rows = list(read_rows(folder.candidates("test")))
    metrics = open_metrics(reported_metrics(config, rows), config.metrics)
    run = Run(folder, config)
    rows = with_metrics(run.with_saved_scores(rows), metrics)
    signals = run.signals(rows)
    ledger, judged, judge_report = Ledger(config, folder.usage), {}, None
    if config.judge.wanted:
        settings = config.llms()["judge"]
        verdicts = judge(rows, open_llm(settings, config.precision, ledger, "judge"), run.pairs, config)
        judged = {"llm": verdicts.picks}
        judge_report = {"model": settings.model, "unmatched": verdicts.unmatched, "failed": verdicts.failed}
    picks = _picks(rows, signals, run.selection, judged)
    rows = [
        row.model_copy(update={"picks": {method: tied[place] for method, tied in picks.items()}})
        for place, row in enumerate(run.with_outputs(rows, signals))
    ]
    trained_on = {one_line(row.source) for row in [*folder.read_exemplars(), *read_rows(folder.candidates("train"))]}
    seen = np.array([one_line(row.source) in trained_on for row in rows])
    baseline = "generator" if "generator" in picks else "random"

    results: dict[str, Any] = {}
    for metric in [*metrics, "quality"]:
        for section, by_method in _compare(rows, picks, metric, seen, baseline, config).items():
            for method, value in by_method.items():
                results.setdefault(section, {}).setdefault(method, {})[metric] = value
    training, generated = read_json(folder.training), "self_consistency" in picks
    final = run.selection.best_for(set.intersection(*(set(found) for found in signals if found)))
    results |= {
        "baseline": baseline,
        "final_method": "fused" if final == FUSED_WITHOUT_LOGPROB else final,
        "unavailable": [method for method in METHODS if method not in picks],
        "own_signal": _own_signal(list(picks), run.selection, config),
        "signatures": {name: metric.signature for name, metric in metrics.items()},
        "models": {"reranker": config.reranker.model} | ({"llm": folder.read_config().llm.model} if generated else {}),
        "judge": judge_report,
        "costs": ledger.totals(),
        "rows": {"test": len(rows), "seen": int(seen.sum()), "empty": sum(not row.candidates for row in rows)},
        "cut_candidates": {"train_and_dev": training["cut_candidates"], "test": run.count_cuts(rows)},
    }
    write_rows(folder.predictions, rows)
    write_json(folder.results, results)
    return results


def _picks(rows: Sequence[Row], signals: Sequence[Signals], selection: Selection, judged: Picks) -> Picks:
    picks = {
        method: [selection.tied(method, found) if found else [] for found in signals]
        for method in METHODS
        if all(selection.applies(method, found) for found in signals if found)
    }
    picks |= judged
    picks["final"] = [[selection.choose(found)] if found else [] for found in signals]
    picks["oracle"] = [best_of(np.array([candidate.quality for candidate in row.candidates])) for row in rows]
    return picks


def _compare(
    rows: Sequence[Row], picks: Picks, metric: str, seen: np.ndarray, baseline: str, config: Config
) -> dict[str, dict[str, Any]]:
    """One metric's part of each section of the results, by method."""
    places = [place for place, row in enumerate(rows) if (row.candidates if metric == "quality" else row.references)]
    columns = {
        place: [c.quality if metric == "quality" else (c.metrics or {})[metric] for c in rows[place].candidates]
        for place in places
    }
    # A tie scores its expectation, and a row with no candidate scores as an empty output does.
    scores = np.array(
        [
            [np.mean([column[index] for index in tied[place]] or [0]) for tied in picks.values()]
            for place, column in columns.items()
        ]
    )
    clusters = [one_line(rows[place].source) for place in places]
    resampled = resampled_means(scores, clusters, config.evaluate.resamples, config.data.seed)
    means, base = scores.mean(0), list(picks).index(baseline)
    sections = {
        "methods": means.tolist(),
        "intervals": [interval(column) for column in resampled.T],
        "p_values": [p_value(column - resampled[:, base]) for column in resampled.T],
    }
    repeats = Counter(clusters)
    sections["per_source"] = np.average(scores, 0, [1 / repeats[source] for source in clusters]).tolist()
    if (gap := means[list(picks).index("oracle")] - means[base]) > 0:
        sections["gap_closed"] = ((means - means[base]) / gap).tolist()
    for name, chosen in ("seen", seen[places]), ("unseen", ~seen[places]):
        if chosen.any():
            sections[name] = scores[chosen].mean(0).tolist()
    return {section: dict(zip(picks, values, strict=True)) for section, values in sections.items()}


def _own_signal(methods: list[str], selection: Selection, config: Config) -> dict[str, list[str]]:
    """For each method, the metrics that it was trained, fitted or chosen by."""
    labels = {*config.quality.metrics, "quality"}
    marks = {}
    for method in methods:
        uses = selection.signals_of("fused" if method == "final" else method)
        by_labels = labels if method == "oracle" or "score" in uses else set()
        marks[method] = sorted(by_labels | ({"chrf"} if uses & OVERLAP_SIGNALS else set()))
    return marks
