"""A run's trained parts, each imported and opened when it is first needed, and the predictor that they make."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lfjax.checking import Checker
from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.readers import read_rows
from lfjax.data.rows import Candidate, Row
from lfjax.faithful.cases import Pair, Verdict
from lfjax.faithful.judge import Judge
from lfjax.forms import Problem, read
from lfjax.generate.pool import Pool, Resources, open_pool
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_role
from lfjax.memo import Memo, from_cache
from lfjax.metrics.protocol import Metric
from lfjax.models.checkpoint import Checkpoint
from lfjax.predictor import Predictor
from lfjax.refine.choice import Choice, Editor
from lfjax.refine.rounds import Draft
from lfjax.rerank.layouts import TextList
from lfjax.rerank.scoring import Scorer
from lfjax.run.folder import RunFolder
from lfjax.selection.confidence import Confidence
from lfjax.selection.methods import Selection
from lfjax.selection.signals import SignalMeter

if TYPE_CHECKING:
    from lfjax.refine.methods import Refiner
    from lfjax.refine.programmer import GreedyT5

log = logging.getLogger(__name__)

_PAIRS_AT_FIRST, _RECENT_PAIRS = 256, 10_000


class RunModels:
    def __init__(self, folder: RunFolder, config: Config, ledger: Ledger, memo: Memo) -> None:
        self.folder, self.config, self.ledger, self._memo = folder, config, ledger, memo
        self._metrics: dict[str, Metric] = {}
        self._recent: dict[Pair, Verdict] = {}

    def predictor(self, pool: Pool | None = None) -> Predictor:
        """With all that dev has fitted so far. Without a pool, a row that has no candidates stays so."""
        folder = self.folder
        confidence = folder.read_fitted(folder.confidence, Confidence) if folder.confidence.exists() else None
        selector = folder.read_fitted(folder.selection, Selection)
        editor = self._editor(pool) if folder.choice.exists() else None
        meter, suspect = self.meter(self.config.fuses_parser), self._suspect if folder.calibration.exists() else None
        return Predictor(pool or Pool(), meter, selector, editor, confidence, suspect=suspect)

    def pool(self, pairs: Exemplars) -> Pool:
        """The generators, with these pairs as their exemplars."""
        lazily = self.folder.calibration.exists() and self.config.generate.ask == "cheapest_first"
        resources = Resources(pairs, self.ledger, self.folder.finetuned)
        return open_pool(self.config, resources, self._settled if lazily else None)

    def _settled(self, rows: Sequence[Row]) -> list[bool]:
        """A text that the run cannot judge, as in a language that it has not learnt, settles nothing."""
        least = self.config.generate.enough
        return [
            any(candidate.faithful is not None and candidate.is_sound(least) for candidate in row.candidates)
            for row in self.checker(rows)
        ]

    def _editor(self, pool: Pool | None) -> Editor:
        choice = self.folder.read_fitted(self.folder.choice, Choice)
        if (asked := self.config.refine.final) != "auto":
            choice = dataclasses.replace(choice, method=asked)
        refiner = functools.cache(lambda: self._refiner(pool) if pool else self.refiner)
        return Editor(choice, lambda method, drafts: refiner().run(method, drafts))

    def meter(self, with_parser: bool) -> SignalMeter:
        def parse(rows: Sequence[Row]) -> list[list[float]]:
            from lfjax.metrics.scores import metric_scores

            return metric_scores(rows, "parser", self.metrics(["parser"])["parser"], self._memo)

        return SignalMeter(self.exemplars, self.annotate, parse if with_parser else None)

    def annotate(self, rows: Sequence[Row]) -> list[Row]:
        """Each candidate with its score and its problems, and with `faithful` if the run has evidence for it."""
        rows = self.checker(rows)
        if self.config.learns_faithfulness:
            return rows
        scores = self.score([(row.source, row.texts) for row in rows])
        return [row.with_column("score", found) for row, found in zip(rows, scores, strict=True)]

    @property
    def checker(self) -> Checker:
        if not self.config.learns_faithfulness:
            return Checker(self.config.data.language)
        calibration = self.folder.read_calibration(self.config.faithfulness)
        return Checker(self.config.data.language, self._verdicts, calibration)

    def score(self, lists: Sequence[TextList]) -> list[list[float]]:
        if not self.config.learns_faithfulness:
            return self._memo(lambda: self.scorer.identity, lists, self.scorer, "Scoring")
        verdicts = iter(self._verdicts([Pair(source, text) for source, texts in lists for text in texts]))
        return [[next(verdicts).score for _ in texts] for _, texts in lists]

    def _verdicts(self, pairs: Sequence[Pair]) -> list[Verdict]:
        known = {pair: verdict for pair in pairs if (verdict := self._recent.get(pair))}
        new = [pair for pair in pairs if pair not in known]
        found = self._memo(lambda: self.judge.identity, new, self.judge, "Checking", _PAIRS_AT_FIRST)
        for pair, (score, odds, suspects, whole) in zip(new, found, strict=True):
            known[pair] = Verdict(score, odds, [Problem(*suspect) for suspect in suspects], whole)
        # The pool has a row's texts judged after each generator, and the selector once more.
        self._recent = self._recent | known if len(self._recent) < _RECENT_PAIRS else known
        return [known[pair] for pair in pairs]

    def _suspect(self, draft: Draft) -> dict[str, str]:
        (verdict,) = self._verdicts([Pair(draft.source, draft.text, draft.context)])
        return verdict.suspects[0]._asdict()

    def count_cuts(self, rows: Sequence[Row]) -> int:
        if cuts := self.scorer.layouts.count_cuts(as_shown(rows, self.config)):
            log.warning("%d candidates are too long for the reranker beside their source: cut.", cuts)
        return cuts

    def metrics(self, names: Iterable[str]) -> dict[str, Metric]:
        """By the names that they are reported under. Labels, signals and results share each one's weights."""
        from lfjax.metrics.scores import open_metrics

        reported = {self.config.metrics.reported_name(name): name for name in names}
        new = [name for title, name in reported.items() if title not in self._metrics]
        self._metrics |= open_metrics(new, self.config.metrics, self.parser if "parser" in new else None)
        return {title: self._metrics[title] for title in reported}

    def pretrained_metrics(self, names: Iterable[str]) -> list[Metric]:
        """Those that can be planned and checked before the first stage: all but the parser, which the run trains."""
        return list(self.metrics(name for name in names if name != "parser").values())

    @property
    def parser(self) -> Metric | None:
        from lfjax.metrics.parser import open_parser

        return open_parser([self.folder.parser], self.config) if self.folder.parser.exists() else None

    @functools.cached_property
    def scorer(self) -> Scorer:
        return Scorer(self._reranker, self.config.reranker, self.config.precision)

    @functools.cached_property
    def judge(self) -> Judge:
        return Judge(self._reranker, self.config)

    @functools.cached_property
    def _reranker(self) -> Checkpoint:
        return Checkpoint(str(self.folder.reranker), self.folder.reranker, "the run's reranker", local=True)

    @functools.cached_property
    def exemplars(self) -> Exemplars:
        return Exemplars(self.folder.read_exemplars())

    @functools.cached_property
    def refiner(self) -> "Refiner":
        return self._refiner(self.pool(self.exemplars))

    def _refiner(self, pool: Pool) -> "Refiner":
        from lfjax.refine.drafts import drafts_of
        from lfjax.refine.interpreter import Interpreter
        from lfjax.refine.methods import Refiner

        def interpreter() -> Interpreter:
            llm = open_role("interpreter", self.config, self.ledger)
            return Interpreter(llm, drafts_of(read_rows(self.folder.rewrites("train"))), self.config)

        paths = {name: self.folder.t5(name) for name in self.config.editing_t5s}
        t5s = {name: self.t5(name, path) for name, path in paths.items() if path.exists()}
        check = self._check_drafts if self.folder.calibration.exists() else None
        return Refiner(
            self.config, t5s, interpreter, self.score, check, lambda drafts: self.predictor(pool).write_anew(drafts)
        )

    def _check_drafts(self, drafts: Sequence[Draft]) -> list[Candidate]:
        rows = [Row.model_validate({"source": d.source, "context": d.context, "candidates": [d.text]}) for d in drafts]
        return [row.candidates[0] for row in self.checker(rows)]

    def t5(self, name: str, path: Path) -> "GreedyT5":
        from lfjax.refine.programmer import GreedyT5

        checkpoint = Checkpoint(f"the {name} T5", path, "programmer.model", local=True)
        return GreedyT5(checkpoint, self.config, self._memo)


def as_shown(rows: Sequence[Row], config: Config) -> list[TextList]:
    """The lists as the reranker reads them."""
    if not config.learns_faithfulness:
        return [(row.source, row.texts) for row in rows]
    return [(read(row.source, config.data.language).plain, row.texts) for row in rows]


def models_at_work(folder: RunFolder, config: Config) -> RunModels:
    """For the run's own stages and studies, which keep what they compute and spend the run's budget."""
    return RunModels(folder, config, Ledger(config, folder.usage), from_cache)
