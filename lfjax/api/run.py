"""A trained run, as `lfjax.load` gives it."""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lfjax.checking import Checker, checked
from lfjax.config import Config
from lfjax.data.readers import row_from_fields
from lfjax.data.rows import Candidate, Row, admitted
from lfjax.errors import UserError
from lfjax.generate.pool import Resources, open_pool
from lfjax.llm.api.ledger import Ledger
from lfjax.memo import afresh
from lfjax.metrics.protocol import Metric
from lfjax.predictor import Prediction, Predictor
from lfjax.run.folder import RunFolder
from lfjax.run.models import RunModels

log = logging.getLogger(__name__)

_CHANGE_AT_PREDICT = ("llm.", "generate.", "interpreter.", "refine.", "data.", "precision")

Rows = Iterable[str | Mapping[str, Any] | Row] | str


class Run:
    """Ranks candidates and writes text. It writes nothing in its folder, and has a budget of its own."""

    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.config, self.ledger = config, Ledger(config)
        self._models = RunModels(folder, config, self.ledger, afresh)

    @functools.cached_property
    def predictor(self) -> Predictor:
        resources = Resources(self._models.exemplars, self.ledger, self._models.folder.finetuned)
        return self._models.predictor(open_pool(self.config, resources))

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

    def predict(self, rows: Rows, *, top: int = 1, min_confidence: float = 0.0) -> list[Prediction]:
        """The rows in order, each with scored candidates and an output. A row with no candidates gets them.

        A row comes back once for each of its `top` distinct wordings whose confidence is at least `min_confidence`.
        One that failed always comes back, with the reason in `failure`.
        """
        if top < 1 or not 0 <= min_confidence <= 1:
            raise UserError("top must be at least 1, and the least confidence from 0 to 1.")
        if min_confidence and not (self.judges or self.predictor.stored_confidence):
            raise UserError(
                f"The run in {self._models.folder.path} has no evidence on whether its outputs are faithful, so they "
                "have no confidence to filter by. Train a run with --config.reranker.learns=faithfulness, on more "
                "pairs if this one was."
            )
        if not (listed := self._as_rows(rows)):
            return []
        requests = self.ledger.totals()["requests"]
        outcomes = self.predictor([admitted(row, editing=self.config.edits) for row in listed], top)
        predictions = [outcome.row for outcome in outcomes]
        for row in predictions:
            if not (row.failure or (row.output or "").strip()):
                row.failure = "every given candidate is empty"
        self._models.count_cuts(list({(row.source, *row.texts): row for row in predictions}.values()))
        if self.ledger.totals()["requests"] > requests:
            log.info("Spent so far: %s.", self.ledger.summary())
        return [row for row in predictions if row.failure or (row.confidence or 0) >= min_confidence]

    def check(self, rows: Rows) -> list[Row]:
        """The rows in order, each text with its problems and, if the run `judges`, its chance of being faithful.

        It calls no LLM.
        """
        if not self.judges:
            return checked(self._as_rows(rows), Checker(self.config.data.language))
        judged = checked(self._as_rows(rows), self._models.checker)
        self._models.count_cuts(judged)
        return judged

    def _as_rows(self, rows: Rows) -> list[Row]:
        given = [rows] if isinstance(rows, str | Mapping | Row) else rows
        return [self._as_row(row, f"row {number}") for number, row in enumerate(given, 1)]

    def _as_row(self, given: Any, origin: str) -> Row:
        if isinstance(given, Row):
            return given
        if not isinstance(given, str | Mapping):
            raise UserError(f"{origin}: expected a source or a mapping of fields, not a {type(given).__name__}.")
        return row_from_fields({"source": given} if isinstance(given, str) else given, origin, self.config.data)


def load(workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> Run:
    """Open a finished run. `overrides` may change its LLM, as in {"llm.model": "..."}."""
    folder = RunFolder(workdir)
    return Run(folder, folder.finished_config(overrides or {}, _CHANGE_AT_PREDICT))
