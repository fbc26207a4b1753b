"""A trained run, as `lfjax.load` gives it."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lfjax.api.writer import Rows, Writer, as_rows
from lfjax.checking import Checker, checked
from lfjax.config import Config
from lfjax.data.corrections import Corrections, as_pairs, replaced
from lfjax.data.exemplars import Exemplars
from lfjax.data.files import write_rows
from lfjax.data.readers import row_from_fields
from lfjax.data.rows import Candidate, Row
from lfjax.errors import UserError
from lfjax.memo import afresh
from lfjax.metrics.protocol import Metric
from lfjax.predictor import Prediction, Predictor
from lfjax.run.folder import RunFolder
from lfjax.run.models import RunModels

_CHANGE_AT_PREDICT = (
    "llm.",
    "generate.",
    "interpreter.",
    "refine.",
    "data.",
    "precision",
    "faithfulness.scale",
    "faithfulness.shift",
)


class Run(Writer):
    """Ranks candidates, and writes and checks text. Only `correct` writes in its folder."""

    def __init__(self, folder: RunFolder, config: Config, examples: Rows = ()) -> None:
        super().__init__(config)
        self._models = RunModels(folder, config, self.ledger, afresh)
        self._examples = as_pairs(as_rows(examples, config.data), config.data.label_column)

    @functools.cached_property
    def predictor(self) -> Predictor:
        pairs = Exemplars(replaced(self._models.folder.read_all_pairs(), self._examples))
        return self._models.predictor(self._models.pool(pairs))

    @property
    def judges(self) -> bool:
        """Whether it has learnt faithfulness, with evidence from dev. If not, only the exact check finds problems."""
        return self._models.folder.calibration.exists()

    @property
    def parser(self) -> Metric | None:
        return self._models.parser

    def rank(self, source: str, candidates: Sequence[str]) -> list[Candidate]:
        """The candidates by the reranker's score, best first."""
        row = row_from_fields({"source": source, "candidates": candidates}, "rank")
        self._models.count_cuts([row])
        return sorted(self._models.annotate([row])[0].candidates, key=lambda c: (-(c.score or 0), c.text))

    def correct(self, rows: Rows) -> int:
        """Keep rows whose `reference` or `output` is right, and return how many. Nothing is trained.

        From now on their sources get those texts, and similar sources get them as exemplars.
        """
        folder, pairs = self._models.folder, as_pairs(as_rows(rows, self.config.data), self.config.data.label_column)
        if pairs:
            with folder.locked():
                write_rows(folder.corrections, replaced(folder.read_corrections(), pairs))
        for stale in "predictor", "_corrections":
            vars(self).pop(stale, None)
        return len(pairs)

    def check(self, rows: Rows) -> list[Row]:
        """The rows in order, each text with its problems and, if the run `judges`, its chance of being faithful.

        It calls no LLM.
        """
        if not self.judges:
            return checked(as_rows(rows, self.config.data), Checker(self.config.data.language))
        judged = checked(as_rows(rows, self.config.data), self._models.checker)
        self._models.count_cuts(judged)
        return judged

    @functools.cached_property
    def _corrections(self) -> Corrections:
        return Corrections(replaced(self._models.folder.read_corrections(), self._examples))

    def _predictions(self, rows: Sequence[Row], top: int) -> list[Prediction]:
        predictions = [outcome.row for outcome in self.predictor(rows, top)]
        self._models.count_cuts(list({(row.source, *row.texts): row for row in predictions}.values()))
        return predictions

    def _require_confidence(self) -> None:
        if not (self.judges or self.predictor.stored_confidence):
            raise UserError(
                f"The run in {self._models.folder.path} has no evidence on whether its outputs are faithful, so they "
                "have no confidence to filter by. Train a run with --config.reranker.learns=faithfulness, on more "
                "pairs if this one was."
            )


def load(workdir: str | Path, overrides: Mapping[str, Any] | None = None, *, examples: Rows = ()) -> Run:
    """Open a finished run. `overrides` may change its LLM, as in {"llm.model": "..."}.

    `examples` count as corrections do, and are not stored.
    """
    folder = RunFolder(workdir)
    return Run(folder, folder.finished_config(overrides or {}, _CHANGE_AT_PREDICT), examples)
