"""What is fitted on dev once the models are trained: the selector, and whether to edit."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from lfjax.data.readers import read_rows
from lfjax.data.rows import Candidate, Row, mostly_lists, mostly_rated, one_line
from lfjax.refine.choice import choose
from lfjax.refine.drafts import draft_of
from lfjax.rerank.training_lists import merge_repeats
from lfjax.run.failures import tolerate_failed_edits
from lfjax.run.workspace import Workspace
from lfjax.selection.fitting import Example, faithful_first, fit_selection
from lfjax.selection.signals import SignalMeter
from lfjax.stages.labelling import label

_LISTS_FOR_THE_MIX = 2000
_ROWS_TO_EDIT = 500
_LEAST_RISE_IN_CHANCE = 0.1


def fit_selector(work: Workspace) -> None:
    def examples(split: str, measure: SignalMeter, most: int | None = None) -> list[Example]:
        rows = merge_repeats(work.folder.read_lists(split))
        if work.config.edits and not mostly_lists(rows):  # single drafts leave nothing to choose from
            rows = list(read_rows(work.folder.rewrites(split)))
        rows = _spread_out(rows, most or len(rows))
        return [
            Example(row.source, signals, np.array([candidate.quality for candidate in row.candidates]))
            for row, signals in measure(rows)
        ]

    # The models have seen the training lists, so those are measured without them.
    train = examples("train", SignalMeter(work.models.exemplars), _LISTS_FOR_THE_MIX)
    if "finetuned" in work.config.generate.generators:  # it knows their texts by heart
        train = []
    dev = examples("dev", work.models.meter(work.config.fuses_parser))
    selection = fit_selection(train, dev)
    # People's own ratings need no such help.
    rated = mostly_rated(work.data.splits["dev"]) and mostly_lists(work.data.splits["dev"])
    if (calibration := work.folder.read_calibration(work.config.faithfulness)) and not rated:
        selection = faithful_first(selection, calibration.adjustment[0])
    work.folder.write_fitted(work.folder.selection, selection)


def fit_editor(work: Workspace) -> None:
    dev = _dev_rows(work)
    drafts = [draft_of(outcome.row, outcome.pick) for outcome in work.models.predictor()(dev)]
    gated, ungated = (work.models.refiner.run(method, drafts) for method in ("gated", "prog_refine"))
    tolerate_failed_edits([trace.failure for trace in [*gated, *ungated]])
    quality = _quality(work, dev, [[g.start, g.output, u.output] for g, u in zip(gated, ungated, strict=True)])
    gains = (quality[:, 1:] - quality[:, :1]).T
    choice = choose([one_line(row.source) for row in dev], np.array([trace.gain for trace in gated]), *gains)
    # Likeness to a reference hardly notices a mended error, so its silence is no reason not to repair.
    if work.folder.calibration.exists() and choice.method != "prog_refine":
        choice = dataclasses.replace(choice, method="gated", threshold=_LEAST_RISE_IN_CHANCE)
    work.folder.write_fitted(work.folder.choice, choice)


def _dev_rows(work: Workspace) -> list[Row]:
    rows = [row for row in work.folder.read_lists("dev") if row.candidates and row.references]
    return _spread_out(rows, _ROWS_TO_EDIT)


def _quality(work: Workspace, rows: Sequence[Row], texts: list[list[str]]) -> Float[np.ndarray, "rows texts"]:
    lists = [row.with_candidates([Candidate(text=t) for t in some]) for row, some in zip(rows, texts, strict=True)]
    return np.array([[c.quality for c in row.candidates] for row in label(work, lists, training=False)])


def _spread_out(rows: list[Row], most: int) -> list[Row]:
    return rows[:: max(1, -(-len(rows) // most))]
