"""A trained run, as `lfjax.load` gives it."""

import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lfjax.cache import cached_scores
from lfjax.config import Config
from lfjax.data.neighbours import Pairs
from lfjax.data.readers import row_from_fields
from lfjax.data.rows import Candidate, Row
from lfjax.devices import keep_compiled_programs
from lfjax.errors import UserError
from lfjax.generate.candidates import generate, sources_without_candidates
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm
from lfjax.llm.protocol import LLM
from lfjax.metrics.scores import metric_scores
from lfjax.models.checkpoint import Checkpoint
from lfjax.pipeline.folder import RunFolder, read_json
from lfjax.pipeline.parser import parser_of
from lfjax.rerank.scoring import Scorer
from lfjax.selection.methods import Selection
from lfjax.selection.signals import Signals, list_signals, parser_signals

log = logging.getLogger(__name__)


class Run:
    """Ranks candidates and writes text. Each model loads when it is first needed."""

    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.config = config
        self._folder = folder
        self._ledger = Ledger(config)  # predictions have a budget of their own, and leave the run as it is
        checkpoint = Checkpoint(str(folder.reranker), folder.reranker, "the run's reranker", local=True)
        self._scorer = Scorer(checkpoint, config.reranker, config.precision)
        self.parser = parser_of(folder, config)

    def rank(self, source: str, candidates: Sequence[str]) -> list[Candidate]:
        """The candidates by the reranker's score, best first."""
        (row,) = self._with_scores([row_from_fields({"source": source, "candidates": candidates}, "rank")])
        return sorted(row.candidates, key=lambda candidate: -(candidate.score or 0))

    def predict(self, rows: Iterable[str | Mapping[str, Any] | Row] | str) -> list[Row]:
        """The rows in order, each with scored candidates and an output. A row with no candidates gets them."""
        given = [rows] if isinstance(rows, str | Mapping | Row) else rows
        listed = [self._as_row(row, f"row {number}") for number, row in enumerate(given, 1)]
        if sources_without_candidates(listed):
            listed = generate(listed, self._llm, self.pairs, self.config.generate, self.config.data.seed)
            for row in listed:
                if not row.candidates:
                    log.warning("%s has an empty output: %s.", row.origin, row.failure)
            if self.config.llm.is_api:
                log.info("Spent so far: %s.", self._ledger.summary())
        scored = self._with_scores(listed)
        return self.with_outputs(scored, self.signals(scored, parsed=self.config.fuses_parser, saved=False))

    @functools.cached_property
    def selection(self) -> Selection:
        return Selection(**read_json(self._folder.selection))

    def signals(self, rows: Sequence[Row], *, parsed: bool = True, saved: bool = True) -> list[Signals]:
        """If `parsed`, with those of the run's parser, if it has one; if `saved`, these go through the cache."""
        signals = list_signals(rows, self.pairs)
        if not (parsed and self.parser):
            return signals
        scores = metric_scores(rows, "parser", self.parser, saved=saved)
        return [known and known | parser_signals(found) for known, found in zip(signals, scores, strict=True)]

    def with_outputs(self, rows: Sequence[Row], signals: Sequence[Signals]) -> list[Row]:
        return [
            row.model_copy(update={"output": row.texts[self.selection.choose(columns)] if row.candidates else ""})
            for row, columns in zip(rows, signals, strict=True)
        ]

    def with_saved_scores(self, rows: Sequence[Row]) -> list[Row]:
        """Score rows through the cache, so that a stage which is stopped loses little."""
        lists = [(row.source, row.texts) for row in rows]
        scores = cached_scores(self._scorer.identity, lists, self._scorer, "Scoring")
        return [row.with_column("score", found) for row, found in zip(rows, scores, strict=True)]

    def count_cuts(self, rows: Sequence[Row]) -> int:
        cuts = self._scorer.layouts.count_cuts([(row.source, row.texts) for row in rows])
        if cuts:
            log.warning("%d candidates are too long for the reranker beside their source: cut.", cuts)
        return cuts

    def _with_scores(self, rows: Sequence[Row]) -> list[Row]:
        self.count_cuts(rows)
        scores = self._scorer([(row.source, row.texts) for row in rows])
        return [row.with_column("score", found) for row, found in zip(rows, scores, strict=True)]

    def _as_row(self, given: Any, origin: str) -> Row:
        if isinstance(given, Row):
            return given
        if not isinstance(given, str | Mapping):
            raise UserError(f"{origin}: expected a source or a mapping of fields, not a {type(given).__name__}.")
        return row_from_fields({"source": given} if isinstance(given, str) else given, origin, self.config.data)

    @functools.cached_property
    def _llm(self) -> LLM:
        return open_llm(self.config.llm, self.config.precision, self._ledger)

    @functools.cached_property
    def pairs(self) -> Pairs:
        return Pairs(self._folder.read_exemplars())


def load(workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> Run:
    """Open a finished run. `overrides` may change its LLM, as in {"llm.model": "..."}."""
    folder = RunFolder(workdir)
    config = folder.finished_config(overrides or {}, ("llm.", "generate.", "data.", "precision"))
    keep_compiled_programs()
    return Run(folder, config)
