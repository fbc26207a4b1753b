"""What the editing paper's ablations share: one trained run, whose test drafts are edited in several ways."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lfjax.api.train import trained
from lfjax.config import Config
from lfjax.errors import UserError
from lfjax.evaluation.assessment import reported_metrics
from lfjax.evaluation.comparison import scored_texts
from lfjax.evaluation.table import figure
from lfjax.metrics.scores import measure
from lfjax.refine.drafts import first_drafts
from lfjax.refine.methods import Refiner
from lfjax.refine.rounds import Trace
from lfjax.run.failures import tolerate_failed_edits
from lfjax.run.models import RunModels
from lfjax.studies import plots
from lfjax.studies.study import Report, Study

Figures = dict[str, dict[str, Any]]


class Ablation:
    def __init__(self, study: Study, models: RunModels) -> None:
        self._study = study
        self.folder, self.config = models.folder, models.config
        self._rows = [row for row in self.folder.read_lists("test") if row.references]
        self.drafts = first_drafts(self._rows)
        self.metrics = models.metrics(reported_metrics(self.config, self._rows))

    def edit(self, refiner: Refiner, method: str, *, as_corpus: bool = False) -> list[Trace]:
        traces = refiner.run(method, self.drafts, as_corpus=as_corpus)
        tolerate_failed_edits(failures := [trace.failure for trace in traces])
        self._study.failed += sum(map(bool, failures))
        return traces

    def figures(self, outputs: Mapping[str, Sequence[str]]) -> Figures:
        """The mean of each metric, and the share of rows edited, for the drafts and for each way of editing them."""
        texts = {"initial": [draft.text for draft in self.drafts], **outputs}
        picked = scored_texts(self._rows, texts, lambda lists: measure(lists, self.metrics))
        scores = {metric: found.columns() for metric, found in picked.items()}
        return {
            name: {metric: float(columns[name].mean()) for metric, columns in scores.items()}
            | {"edited": float(np.mean([text != draft.text for text, draft in zip(own, self.drafts, strict=True)]))}
            for name, own in texts.items()
        }

    def report(self, title: str, figures: Figures, note: str) -> Report:
        columns = list(figures["initial"])
        rows = [[name, *(cell(found[column], column) for column in columns)] for name, found in figures.items()]
        models = f"{self.config.programmer.model} programs, and {self.config.llms()['interpreter'].model} interprets."
        notes = [f"{len(self._rows):,} test rows. {note} Unless a row says otherwise, {models}"]
        notes += [f"{name}: {metric.signature}" for name, metric in self.metrics.items()]
        panels = {metric: {name: found[metric] for name, found in figures.items()} for metric in self.metrics}
        return Report([title, *columns], rows, notes, figures, plots.dots(panels))


@contextlib.contextmanager
def ablation(study: Study) -> Iterator[Ablation]:
    """The config's run, without the baselines that no ablation needs."""
    require_programmer(study.config)
    with trained(study.config.override({"evaluate.baselines": ()}), study.run_folder("run")) as models:
        yield Ablation(study, models)


def require_programmer(config: Config) -> None:
    if not config.programmer.model:
        raise UserError("This study edits drafts. Give a config such as amr:small, or --config.programmer.model.")


def with_rounds(config: Config, rounds: int | None) -> Config:
    """The paper's ablations run five rounds, however few rows still need them."""
    rounds = min(5, config.refine.rounds) if rounds is None else rounds
    return config.override({"refine.rounds": rounds, "refine.corpus_stop": None})


def cell(value: float | None, column: str) -> str:
    return "" if value is None else f"{value:.0%}" if column in ("edited", "no_action") else figure(value, column)
