"""The editing paper's table 5: how far to corrupt the actions of the interpreter's exemplars."""

from collections.abc import Sequence

from lfjax.studies.editing import ablation
from lfjax.studies.study import Report, Study


def run(study: Study, rates: Sequence[float]) -> Report:
    changes: dict[str, dict[str, float]] = {"zero-shot": {"interpreter.exemplars": 0}}
    changes |= {f"{rate:g}": {"interpreter.corruption": rate} for rate in rates}
    for change in changes.values():  # a bad rate shows before any training
        study.config.override(change)
    with ablation(study) as base:
        outputs = {}
        for name, change in changes.items():
            traces = base.run.refiner_under(base.config.override(change)).run(
                "prog_refine", base.drafts, as_corpus=True
            )
            outputs[name] = [trace.output for trace in traces]
        return base.report("corruption", base.figures(outputs), "prog_refine.")
