"""`predict` with no run. Rules take the reranker's place, and are stricter than it, since they know no synonyms."""

import functools
import itertools
from collections.abc import Sequence

from lfjax.api.writer import Rows, Writer, as_rows
from lfjax.checking import Checker
from lfjax.config import Config
from lfjax.data.corrections import Corrections, as_pairs
from lfjax.data.exemplars import Exemplars
from lfjax.data.public import load_public
from lfjax.data.rows import Candidate, Row
from lfjax.errors import UserError
from lfjax.forms import literal, read
from lfjax.forms.alignment import align
from lfjax.generate.pool import Resources, open_pool
from lfjax.predictor import Prediction, Predictor
from lfjax.run.defaults import as_users_own
from lfjax.selection.methods import FIXED, FUSED_WITHOUT_LOGPROB, Selection
from lfjax.selection.signals import SignalMeter

NO_RUN = "No run is named, so nothing is trained: rules choose each text, and it has no confidence."
_COST_OF_A_PROBLEM, _COST_OF_AN_UNSAID_WORD, _COST_OF_AN_ADDED_WORD = 4.0, 2.0, 0.5
_LEAST_SCORE = -1.0
_SELECTION = Selection(FIXED | {FUSED_WITHOUT_LOGPROB: {"score": 1.0, "consensus": 1.0}}, [FUSED_WITHOUT_LOGPROB], {})


class Untrained(Writer):
    def __init__(self, config: Config, examples: Rows = ()) -> None:
        if config.edits or config.base:
            raise UserError("A programmer and a base are for `train`. To use a finished run, name its folder.")
        super().__init__(as_users_own(config))
        self._examples = as_pairs(as_rows(examples, config.data), config.data.label_column)
        self._predictor = functools.cache(self._make_predictor)

    @functools.cached_property
    def _corrections(self) -> Corrections:
        return Corrections(self._examples)

    def _predictions(self, rows: Sequence[Row], top: int) -> list[Prediction]:
        runs = itertools.groupby(rows, lambda row: read(row.source, self.config.data.language).language == "sql")
        return [outcome.row for is_sql, some in runs for outcome in self._predictor(is_sql)(list(some), top)]

    def _require_confidence(self) -> None:
        raise UserError("Without a run, outputs have no confidence to filter by. Train one, as with --config sql.")

    def _make_predictor(self, is_sql: bool) -> Predictor:
        pairs, config = self._examples or (load_public("sample/sql")["train"] if is_sql else []), self.config
        # With nothing to continue, a model has to be asked.
        if not (pairs or config.generate.template or config.llm.is_api) and config.generate.prompt == "auto":
            config = config.override({"generate.prompt": "chat"})
        settled = self._settled if config.generate.ask == "cheapest_first" else None
        pool = open_pool(config, Resources(Exemplars(pairs), self.ledger, None), settled)
        return Predictor(pool, SignalMeter(Exemplars([]), self._scored), _SELECTION, accepts=_accepts)

    def _scored(self, rows: Sequence[Row]) -> list[Row]:
        checked = Checker(self.config.data.language)(rows)
        return [row.with_column("score", [self._score(row, c) for c in row.candidates]) for row in checked]

    def _score(self, row: Row, candidate: Candidate) -> float:
        cost = _COST_OF_A_PROBLEM * len(candidate.problems)
        # A translation shares few words with its source.
        if (form := read(row.source, self.config.data.language)).genre != "sentence":
            alignment = align(form, candidate.text, row.context)
            # What the rendering does without, such as "select", no text need say.
            rendering = literal(row.source, self.config.data.language)
            unsaid = alignment.unsaid - align(form, rendering).unsaid if rendering else alignment.unsaid
            cost += _COST_OF_AN_UNSAID_WORD * len(unsaid)
            cost += _COST_OF_AN_ADDED_WORD * len(alignment.lone_in_text)
        return 0.0 - cost

    def _settled(self, rows: Sequence[Row]) -> list[bool]:
        return [any(map(_accepts, row.candidates)) for row in self._scored(rows)]


def _accepts(candidate: Candidate) -> bool:
    return candidate.score is not None and candidate.score >= _LEAST_SCORE


def predict(rows: Rows, examples: Rows = (), config: Config | None = None, *, top: int = 1) -> list[Prediction]:
    """Write a text for each row with no run. `examples` are pairs of a source and its text, to show the LLM."""
    return Untrained(config or Config(), examples).predict(rows, top=top)
