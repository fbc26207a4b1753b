"""What the editing paper's ablations share: one trained run, whose test drafts are edited in several ways."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lfjax.config import Config
from lfjax.data.readers import read_rows
from lfjax.errors import UserError
from lfjax.metrics.scores import open_metrics
from lfjax.pipeline.comparison import scored_texts
from lfjax.pipeline.editing import first_drafts
from lfjax.pipeline.evaluate import reported_metrics
from lfjax.pipeline.folder import RunFolder
from lfjax.pipeline.run import Run
from lfjax.pipeline.table import figure
from lfjax.pipeline.train import trained
from lfjax.studies import plots
from lfjax.studies.study import Report, Study

Figures = dict[str, dict[str, Any]]


class Ablation:
    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.folder, self.config, self.run = folder, config, Run(folder, config, as_stage=True)
        self._rows = [row for row in read_rows(folder.candidates("test")) if row.references]
        self.drafts = first_drafts(self._rows)
        self.metrics = open_metrics(reported_metrics(config, self._rows), config.metrics, self.run.parser)

    def figures(self, outputs: Mapping[str, Sequence[str]]) -> Figures:
        """The mean of each metric, and the share of rows edited, for the drafts and for each way of editing them."""
        texts = {"initial": [draft.text for draft in self.drafts], **outputs}
        scores = {metric: found.columns() for metric, found in scored_texts(self._rows, texts, self.metrics).items()}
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
    with trained(study.config.override({"evaluate.baselines": ()}), folder := study.run_folder("run")) as stored:
        yield Ablation(folder, stored)


def require_programmer(config: Config) -> None:
    if not config.programmer.model:
        raise UserError("This study edits drafts. Give a config such as amr:small, or --config.programmer.model.")


def with_rounds(config: Config, rounds: int | None) -> Config:
    """The paper's ablations run five rounds, however few rows still need them."""
    rounds = min(5, config.refine.rounds) if rounds is None else rounds
    return config.override({"refine.rounds": rounds, "refine.corpus_stop": None})


def cell(value: float | None, column: str) -> str:
    return "" if value is None else f"{value:.0%}" if column in ("edited", "no_action") else figure(value, column)
