"""The editing methods on test rows."""

from collections.abc import Sequence

import numpy as np

from lfjax.config import BASELINES, TRAINED_BASELINES
from lfjax.data.rows import Row, mostly_lists
from lfjax.evaluation.comparison import Measure, Picked, scored_texts
from lfjax.evaluation.results import Editing
from lfjax.refine.actions import action_f1
from lfjax.refine.drafts import draft_of, first_drafts
from lfjax.refine.methods import EDITORS, Refiner
from lfjax.run.failures import tolerate_failed_edits


def assess_editing(
    refiner: Refiner, rows: list[Row], picks: Sequence[str], measure: Measure, picked: dict[str, Picked]
) -> tuple[list[Row], dict[str, Picked], Editing]:
    """Add every editing method to rows that have `final`'s outputs, and to what the selectors scored."""
    asked = refiner.config.evaluate.baselines
    untrained = [name for name in TRAINED_BASELINES if name in asked and name not in refiner.t5s]
    methods = [name for name in EDITORS if (name in asked or name not in BASELINES) and name not in untrained]
    drafts, selected = first_drafts(rows), list(map(draft_of, rows, picks))
    starts = {name: selected if name in ("gated", "final") else drafts for name in [*methods, "final"]}
    traces = {}
    for name in methods:
        traces[name] = refiner.run(name, starts[name], as_corpus=True)
        tolerate_failed_edits([trace.failure for trace in traces[name]])
    texts = {name: [trace.output for trace in found] for name, found in traces.items()}
    texts["final"] = [row.output or "" for row in rows]

    joined = {}
    for metric, found in scored_texts(rows, texts, measure).items():
        # Among single drafts every selector picks the same, so none is shown.
        columns = picked[metric].columns() if mostly_lists(rows) else {}
        columns = {name: column for name, column in columns.items() if name != "final"} | found.columns()
        joined[metric] = found._replace(methods=list(columns), scores=np.stack(list(columns.values()), 1))
    judged = [draft for draft in drafts if draft.references and draft.text]
    results = Editing(
        edited={
            name: float(np.mean([text != start.text for text, start in zip(texts[name], some, strict=True)]))
            for name, some in starts.items()
            if name != "finetuned"
        },
        action_f1=action_f1(refiner.actions(judged), refiner.oracle_actions(judged)),
        untrained=untrained,
    )

    def with_every_method(place: int, row: Row) -> Row:
        own = {name: found[place] for name, found in traces.items()}
        outputs = {name: found[place] for name, found in texts.items()}
        rounds = {name: trace.to_json() for name, trace in own.items() if trace.rounds}
        failure = row.failure or next((trace.failure for trace in own.values() if trace.failure), None)
        return row.model_copy(update={"outputs": outputs, "traces": rounds} | ({"failure": failure} if failure else {}))

    return [with_every_method(*placed) for placed in enumerate(rows)], joined, results
