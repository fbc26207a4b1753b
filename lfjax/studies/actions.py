"""The editing paper's table 3: a programmer for each kind and order of action."""

import itertools

from lfjax.pipeline.programmer import writer_tuning
from lfjax.pipeline.tuning import find_t5
from lfjax.studies.editing import ablation, with_rounds
from lfjax.studies.study import Report, Study


def run(study: Study, rounds: int | None) -> Report:
    count, outputs = with_rounds(study.config, rounds).refine.rounds, {}
    with ablation(study) as base:
        origin = find_t5(base.config.programmer.model or "", "programmer.model")
        for order, kinds in itertools.product(("ordered", "unordered"), ("both", "delete", "insert")):
            config = with_rounds(base.config, count).override({"programmer.order": order, "programmer.actions": kinds})
            programmer = writer_tuning("programmer", origin, base.folder, config).trained()
            traces = base.run.refiner_under(config, programmer).run("prog_refine_zero_shot", base.drafts)
            outputs[f"{order}, {kinds}"] = [trace.output for trace in traces]
        return base.report("actions", base.figures(outputs), f"prog_refine_zero_shot, {count} rounds.")
