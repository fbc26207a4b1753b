"""What `predict` does with a user's rows, with a run or without one."""

import abc
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lfjax.config import Config, DataConfig
from lfjax.data.corrections import Corrections
from lfjax.data.readers import row_from_fields
from lfjax.data.rows import Row, admitted
from lfjax.errors import UserError
from lfjax.llm.api.ledger import Ledger
from lfjax.predictor import Prediction

log = logging.getLogger(__name__)

Rows = Iterable[str | Mapping[str, Any] | Row] | str


class Writer(abc.ABC):
    """It has a budget of its own."""

    def __init__(self, config: Config) -> None:
        self.config, self.ledger = config, Ledger(config)

    def predict(self, rows: Rows, *, top: int = 1, min_confidence: float = 0.0) -> list[Prediction]:
        """The rows in order, each with scored candidates and an output. A row with no candidates gets them.

        A row comes back once for each of its `top` distinct wordings whose confidence is at least `min_confidence`.
        One that failed always comes back, with the reason in `failure`.
        """
        if top < 1 or not 0 <= min_confidence <= 1:
            raise UserError("top must be at least 1, and the least confidence from 0 to 1.")
        if min_confidence:
            self._require_confidence()
        if not (listed := as_rows(rows, self.config.data)):
            return []
        requests = self.ledger.totals()["requests"]
        listed = [self._corrections.applied_to(admitted(row, editing=self.config.edits)) for row in listed]
        predictions = self._predictions(listed, top)
        for row in predictions:
            if not (row.failure or (row.output or "").strip()):
                row.failure = "every given candidate is empty"
            if min_confidence and row.confidence is None and not row.failure:
                row.failure = "it has no confidence to filter by, since the run has not learnt its source's language"
        if self.ledger.totals()["requests"] > requests:
            log.info("Spent so far: %s.", self.ledger.summary())
        return [row for row in predictions if row.failure or (row.confidence or 0) >= min_confidence]

    @property
    @abc.abstractmethod
    def _corrections(self) -> Corrections: ...

    @abc.abstractmethod
    def _predictions(self, rows: Sequence[Row], top: int) -> list[Prediction]: ...

    @abc.abstractmethod
    def _require_confidence(self) -> None:
        """Raise if its outputs have none."""


def as_rows(rows: Rows, columns: DataConfig) -> list[Row]:
    given = [rows] if isinstance(rows, str | Mapping | Row) else rows
    return [_as_row(row, f"row {number}", columns) for number, row in enumerate(given, 1)]


def _as_row(given: Any, origin: str, columns: DataConfig) -> Row:
    if isinstance(given, Row):
        return given
    if not isinstance(given, str | Mapping):
        raise UserError(f"{origin}: expected a source or a mapping of fields, not a {type(given).__name__}.")
    return row_from_fields({"source": given} if isinstance(given, str) else given, origin, columns)
