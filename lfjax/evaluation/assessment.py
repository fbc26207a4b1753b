"""Every method of a finished run, on any labelled lists."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lfjax.checking import passes
from lfjax.config import METRICS, Config
from lfjax.data.files import read_json
from lfjax.data.rows import LITERAL, Candidate, Row, mostly_lists, one_line
from lfjax.evaluation.comparison import Picked, Picks, compare, picked_scores
from lfjax.evaluation.editing import assess_editing
from lfjax.evaluation.results import FAITHFUL, Editing, Results
from lfjax.generate.judge import judge
from lfjax.llm.backends import open_role
from lfjax.metrics.scores import Scores, measure, with_metrics
from lfjax.predictor import Outcome
from lfjax.run.failures import call_failed
from lfjax.run.models import RunModels
from lfjax.selection.methods import FUSED_WITHOUT_LOGPROB, SELECTORS, Selection, best_of
from lfjax.selection.signals import SIGNALS, mostly_known


class Assessment(NamedTuple):
    rows: list[Row]
    picked: dict[str, Picked]
    """By metric."""
    results: Results


def reported_metrics(config: Config, rows: Sequence[Row]) -> list[str]:
    """The metrics asked for, and always one that neither the labels nor the selectors use, if there is one."""
    asked = list(dict.fromkeys(config.evaluate.metrics))
    if not any(row.references for row in rows):
        return [name for name in asked if name == "parser"]
    unused = [name for name in METRICS if name not in (*config.quality.metrics, "chrf", "parser")]
    return asked if set(asked) & set(unused) else asked + unused[:1]


def assess(models: RunModels, rows: list[Row]) -> Assessment:
    config, folder = models.config, models.folder
    metrics = models.metrics(reported_metrics(config, rows))
    # A parser that is only reported gets its row in the table, and has no weight in any other.
    predictor = dataclasses.replace(models.predictor(), measure=models.meter(with_parser=folder.parser.exists()))
    outcomes = predictor(rows)
    picks, judge_report = _selectors_picks(outcomes, predictor.selector), None
    if config.judge.wanted:
        verdicts = judge(rows, open_role("judge", config, models.ledger), models.exemplars, config)
        picks["llm"] = verdicts.picks
        for outcome, failure in zip(outcomes, verdicts.failures, strict=True):
            if failure:
                outcome.row.failure = f"the judge: {failure}"
        judge_report = {
            "model": config.llms()["judge"].model,
            "unmatched": verdicts.unmatched,
            "failed": verdicts.failed,
        }
    picks["final"] = [[row.texts.index(pick)] if row.candidates else [] for row, _, pick in outcomes]
    picks["oracle"] = [best_of(np.array([candidate.quality for candidate in row.candidates])) for row in rows]

    def judged(lists: Sequence[Row]) -> dict[str, Scores]:
        """Whether the run itself takes each text for faithful."""
        checked = models.checker(lists) if folder.calibration.exists() else []
        is_judged = [all(c.faithful is not None for c in row.candidates) for row in checked]
        if not any(known and row.candidates for row, known in zip(checked, is_judged, strict=True)):
            return {}
        passed = ([float(passes(c)) for c in row.candidates] or [0.0] for row in checked)
        return {FAITHFUL: [scores if known else None for scores, known in zip(passed, is_judged, strict=True)]}

    # A row with no candidate scores as an empty output does.
    measured = measure([row if row.candidates else row.with_candidates([Candidate(text="")]) for row in rows], metrics)
    rows = [
        row.model_copy(update={"picks": {method: tied[place] for method, tied in picks.items()}})
        for place, row in enumerate(with_metrics([outcome.row for outcome in outcomes], measured))
    ]
    measured = judged(rows) | measured
    measured["quality"] = [[candidate.quality or 0 for candidate in row.candidates] or None for row in rows]
    picked, editing = {metric: picked_scores(rows, picks, scores) for metric, scores in measured.items()}, Editing()
    if predictor.editor:
        rows, picked, editing = assess_editing(
            models.refiner, rows, [o.pick for o in outcomes], lambda some: judged(some) | measure(some, metrics), picked
        )
        editing["final_editing"] = predictor.editor.choice.method

    trained_on = {one_line(row.source) for row in folder.read_trained_on()}
    compared, selects = compare(picked, trained_on, config), mostly_lists(rows) or not config.edits
    results: Results = {
        **compared,
        **editing,
        "final_method": predictor.selector.final if selects else "initial",
        "unavailable": [method for method in SELECTORS if selects and method not in (*picks, "parser", "check")],
        "own_signal": {method: _own_metrics(method, predictor.selector, config) for method in compared["methods"]},
        "signatures": {name: metric.signature for name, metric in metrics.items()},
        "models": _model_names(models, rows),
        "judge": judge_report,
        "costs": models.ledger.totals(),
        "rows": {
            "test": len(rows),
            "seen": sum(one_line(row.source) in trained_on for row in rows),
            "empty": sum(not row.candidates for row in rows),
            "failed": sum(call_failed(row, config) for row in rows),
        },
        "cut_candidates": {
            "train_and_dev": read_json(folder.training)["cut_candidates"],
            "test": models.count_cuts(rows),
        },
    }
    return Assessment(rows, picked, results)


def _selectors_picks(outcomes: Sequence[Outcome], selector: Selection) -> Picks:
    """A method is left out if most lists lack its signals. On the few that do, it picks at random."""
    signals = [outcome.signals for outcome in outcomes if outcome.signals]
    return {
        method: [selector.tied(method, outcome.signals) if outcome.signals else [] for outcome in outcomes]
        for method in SELECTORS
        if method == "fused" or (method in selector.weights and mostly_known(selector.weights[method], signals))
    }


def _own_metrics(method: str, selector: Selection, config: Config) -> list[str]:
    weights = selector.weights.get(FUSED_WITHOUT_LOGPROB if method in ("fused", "final", "gated") else method, {})
    own = {"quality"} if method == "oracle" else set(filter(None, (SIGNALS[name].metric for name in weights)))
    if "quality" in own:
        own.update(map(config.metrics.reported_name, config.quality.metrics))
    if "quality" in own and config.learns_faithfulness and method != "oracle":
        own.add(FAITHFUL)
    return sorted(own)


def _model_names(models: RunModels, rows: Sequence[Row]) -> dict[str, str]:
    config, names = models.config, {"reranker": models.config.reranker.model}
    if any(c.count and c.origin not in ("finetuned", LITERAL) for row in rows for c in row.candidates):
        names["llm"] = models.folder.read_config().llm.model
    if models.folder.finetuned.exists():
        names["finetuned"] = config.finetuned.model
    if models.folder.parser.exists():
        names["parser"] = config.parser.model
    if config.programmer.model:
        names |= {"programmer": config.programmer.model, "interpreter": config.llms()["interpreter"].model}
    return names
