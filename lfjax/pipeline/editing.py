"""The editing methods on test rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lfjax.config import BASELINES, TRAINED_BASELINES
from lfjax.data.rows import Row, mostly_lists
from lfjax.metrics.protocol import Metric
from lfjax.pipeline.comparison import Picked, scored_texts
from lfjax.pipeline.run import Run
from lfjax.refine.actions import action_f1
from lfjax.refine.methods import METHODS
from lfjax.refine.rounds import Draft


def first_drafts(rows: list[Row]) -> list[Draft]:
    return [Draft(row.source, row.first_draft, row.references) for row in rows]


def assess_editing(
    run: Run, rows: list[Row], metrics: Mapping[str, Metric], picked: dict[str, Picked]
) -> tuple[list[Row], dict[str, Picked], dict[str, Any]]:
    """Take rows whose outputs are the selected candidates, and the selectors' scores, and add editing to both."""
    refiner, asked, drafts = run.refiner, run.config.evaluate.baselines, first_drafts(rows)
    untrained = [name for name in TRAINED_BASELINES if name in asked and name not in refiner.writers]
    methods = [name for name in METHODS if (name in asked or name not in BASELINES) and name not in untrained]
    selected = [Draft(row.source, row.output or "") for row in rows]
    traces = {name: refiner.run(name, selected if name == "gated" else drafts, as_corpus=True) for name in methods}
    rows = run.edited(rows)
    texts = {name: [trace.output for trace in found] for name, found in traces.items()}
    texts["final"] = [row.output or "" for row in rows]
    starts = {name: selected if name in ("gated", "final") else drafts for name in texts if name != "finetuned"}

    # Among single drafts every selector picks the same, so none is shown.
    has_lists = mostly_lists(rows)
    joined = {}
    for metric, found in scored_texts(rows, texts, metrics).items():
        columns = {name: column for name, column in picked[metric].columns().items() if has_lists and name != "final"}
        columns |= found.columns()
        joined[metric] = found._replace(methods=list(columns), scores=np.stack(list(columns.values()), 1))
    judged = [draft for draft in drafts if draft.references and draft.text]
    results = {
        "final_editing": run.choice.method,
        "edited": {
            name: float(np.mean([text != start.text for text, start in zip(texts[name], some, strict=True)]))
            for name, some in starts.items()
        },
        "action_f1": action_f1(refiner.actions(judged), refiner.oracle_actions(judged)),
        "untrained": untrained,
    }
    rows = [
        row.model_copy(
            update={
                "outputs": {name: found[place] for name, found in texts.items()},
                "traces": {name: found[place].to_json() for name, found in traces.items() if found[place].rounds},
            }
        )
        for place, row in enumerate(rows)
    ]
    return rows, joined, results | ({} if has_lists else {"unavailable": [], "final_method": "initial"})
