"""The stages of training, each from the run's files to the run's files."""

import functools
import logging
from collections.abc import Iterator

import numpy as np

from lfjax.config import Config
from lfjax.data.neighbours import Pairs
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.data.splits import SPLITS, Data
from lfjax.errors import UserError
from lfjax.generate.candidates import generate, sources_without_candidates
from lfjax.generate.judge import judge_requests
from lfjax.llm.api.addresses import address_of
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm
from lfjax.metrics.labels import label
from lfjax.metrics.protocol import Metric
from lfjax.metrics.scores import open_metrics
from lfjax.models import bert
from lfjax.models.checkpoint import find_checkpoint
from lfjax.pipeline.evaluate import reported_metrics
from lfjax.pipeline.folder import RunFolder, write_json, write_rows
from lfjax.pipeline.parser import ParserTraining, parser_metric
from lfjax.pipeline.plan import plan, spending
from lfjax.pipeline.run import Run
from lfjax.rerank.model import save_reranker
from lfjax.rerank.scoring import make_layouts
from lfjax.rerank.train import best_epoch, train_reranker
from lfjax.rerank.training_lists import merge_repeats, neighbour_lists
from lfjax.selection.fitting import Example, fit_selection

log = logging.getLogger(__name__)

_LISTS_FOR_THE_MIX = 2000
_MAX_FAILED_SHARE = 0.01


class Stages:
    """Making one finds every model that the run will need, and loads none."""

    def __init__(self, config: Config, data: Data, folder: RunFolder) -> None:
        self._config, self._data, self._folder = config, data, folder
        self._pairs, self._ledger = Pairs(data.pairs), Ledger(config, folder.usage)
        self._listed = all(folder.candidates(split).exists() for split in SPLITS)
        self._encoder = find_checkpoint(config.reranker.model, "reranker.model", bert.MODEL_TYPES)
        generates = has_test_rows_to_retry(config, folder) if self._listed else sources_without_candidates(data.rows)
        if generates and not any(row.candidates for row in data.splits["dev"]):
            _require_variety(config)
        self._llm = open_llm(config.llm, config.precision, self._ledger) if generates else None
        judge = config.llms()["judge"]
        self._judge = open_llm(judge, config.precision, self._ledger, "judge") if config.judge.wanted else None
        labelling = () if all(row.has_quality for row in data.rows) else config.quality.metrics
        self._parser = ParserTraining(config, data) if config.uses_parser else None
        names = [*labelling, *reported_metrics(config, data.splits["test"])]
        self._metrics = open_metrics(names, config.metrics, parser_metric([folder.parser], config))
        self._labellers = {name: self._metrics[name] for name in map(config.metrics.reported_name, labelling)}

    def describe(self, *, with_prompt: bool) -> Iterator[str]:
        config, test = self._config, self._data.splits["test"]
        measured = sum(
            metric.token_parameters * len(self._data.rows if name in self._labellers else test)
            for name, metric in self._metrics.items()
        )
        yield from plan(config, self._data, self._llm, self._encoder, self._parser, measured)
        if self._llm and with_prompt:
            yield from spending(config, self._data, self._llm, self._pairs, self._ledger)
        if self._judge:
            # A fault in its template should show now, not after training.
            next(judge_requests([Row.model_validate({"source": "s", "candidates": ["a", "b"]})], self._pairs, config))
            judge = config.llms()["judge"]
            where = f" at {address_of(judge)}" if judge.is_api else ""
            yield f"Ask {judge.model}{where} to pick from the test lists: up to {len(test):,} more requests."

    def announce(self) -> None:
        """Print the plan, then fetch and check whatever a later stage could trip on."""
        for line in self.describe(with_prompt=self._config.llm.is_api):
            log.info("%s", line)
        for part in filter(None, (self._encoder, self._llm, self._judge, self._parser, *self._metrics.values())):
            part.verify()

    def fit_parser(self) -> None:
        if self._parser and not self._folder.parser.exists():
            self._parser.copy_to(self._folder.parser)

    def make_lists(self) -> None:
        if self._listed:
            self._retry_test_rows()
            return
        config, data, rows = self._config, self._data, self._data.rows
        if self._llm:
            # All splits at once, so that the last lists of one do not leave the LLM idle.
            rows = generate(rows, self._llm, self._pairs, config.generate, config.data.seed)
            self._llm = None  # its weights would only crowd the reranker
            if config.llm.is_api:
                log.info("Spent: %s.", self._ledger.summary())
        remaining = iter(rows)
        splits = {split: [next(remaining) for _ in some] for split, some in data.splits.items()}
        self._account_for_failures(splits)
        labelled = label(splits, self._labellers, self._cross_fitted)
        if data.pairs:
            write_rows(self._folder.exemplars, data.pairs)
        for split in SPLITS:
            write_rows(self._folder.candidates(split), labelled[split])

    def fit_reranker(self) -> None:
        config, folder, settings = self._config, self._folder, self._config.reranker
        train_rows, dev_rows = (list(read_rows(folder.candidates(split))) for split in ("train", "dev"))
        lists, dev = merge_repeats(train_rows) + self._neighbour_lists(), merge_repeats(dev_rows)
        cuts = make_layouts(self._encoder, settings).count_cuts([(row.source, row.texts) for row in lists + dev])
        if cuts:
            log.warning("%d training and dev candidates are too long for the reranker beside their source: cut.", cuts)
        trained = train_reranker(
            self._encoder, lists, dev, settings, seed=config.seed, precision=config.precision, folder=folder.checkpoints
        )
        save_reranker(trained.model, self._encoder, folder.reranker)
        best = best_epoch(trained.history)["epoch"]
        write_json(folder.training, {"best_epoch": best, "cut_candidates": cuts, "history": trained.history})

    def _neighbour_lists(self) -> list[Row]:
        config = self._config
        lists = neighbour_lists(
            self._unrated_training(), self._pairs, config.reranker.neighbour_lists, config.data.seed
        )
        return self._label_on_training_scale("neighbours", lists) if lists else []

    def _unrated_training(self) -> list[Row]:
        """The training lists that metrics labelled. A user's own ratings are on another scale."""
        listed = zip(read_rows(self._folder.candidates("train")), self._data.splits["train"], strict=True)
        return [row for row, given in listed if not given.has_quality]

    @functools.cached_property
    def _cross_fitted(self) -> dict[str, Metric]:
        wanted = "parser" in self._labellers and self._config.parser.folds > 1
        return {"parser": self._parser.cross_fitted()} if self._parser and wanted else {}

    def _label_on_training_scale(self, split: str, rows: list[Row]) -> list[Row]:
        # The training lists set the scale again; their scores are in the cache.
        cleared = [row.with_column("quality", [None] * len(row.candidates)) for row in self._unrated_training()]
        return label({"train": cleared, split: rows}, self._labellers, self._cross_fitted)[split]

    def _retry_test_rows(self) -> None:
        if self._llm:
            config, folder = self._config, self._folder
            splits = {split: list(read_rows(folder.candidates(split))) for split in SPLITS}
            splits["test"] = generate(splits["test"], self._llm, self._pairs, config.generate, config.data.seed)
            write_rows(folder.candidates("test"), self._label_on_training_scale("test", splits["test"]))
            self._account_for_failures(splits)

    def _account_for_failures(self, splits: dict[str, list[Row]]) -> None:
        path = self._folder.failed
        failed = {split: [row for row in rows if not row.candidates] for split, rows in splits.items()}
        if not any(failed.values()):
            path.unlink(missing_ok=True)
            return
        write_rows(path, (row.model_copy(update={"split": split}) for split in failed for row in failed[split]))
        counts = ", ".join(f"{len(rows):,} {split}" for split, rows in failed.items() if rows)
        first = next(row.failure for rows in failed.values() for row in rows)
        report = f"Rows without candidates: {counts}, listed in {path}. The first: {first}."
        # Trying again can mend an API's failures. A model in process would only say the same again.
        lost, learnt_from = (len(rows["train"]) + len(rows["dev"]) for rows in (failed, splits))
        too_many = self._config.llm.is_api and lost > _MAX_FAILED_SHARE * learnt_from
        if too_many or any(len(failed[split]) == len(splits[split]) for split in SPLITS):
            raise UserError(
                f"{report} That is too many to leave out. Every reply is saved, and the same command repeats only "
                "the calls that failed. For unusable replies raise generate.max_draws; another llm.max_tokens would "
                "repeat every call."
            )
        log.warning("%s Training leaves them out, and a test row counts as an empty output.", report)


def has_test_rows_to_retry(config: Config, folder: RunFolder) -> bool:
    """An outage must not leave test rows empty for good. Training rows stay as the reranker saw them."""
    return (
        config.llm.is_api
        and folder.failed.exists()
        and not all(row.candidates for row in read_rows(folder.candidates("test")))
    )


def _require_variety(config: Config) -> None:
    settings = config.generate
    one_text = settings.prompt != "numbered" and (settings.max_draws == 1 or config.llm.temperature == 0)
    if settings.candidates == 1 or one_text:
        raise UserError(
            "Lists of one candidate leave nothing to rank. generate.candidates and generate.max_draws must be above 1, "
            "and llm.temperature above 0."
        )


def fit_selectors(config: Config, folder: RunFolder) -> None:
    run = Run(folder, config)

    def examples(rows: list[Row], *, parsed: bool) -> list[Example]:
        return [
            Example(row.source, signals, np.array([candidate.quality for candidate in row.candidates]))
            for row, signals in zip(rows, run.signals(rows, parsed=parsed), strict=True)
        ]

    train_rows, dev_rows = (merge_repeats(list(read_rows(folder.candidates(split)))) for split in ("train", "dev"))
    sample = train_rows[:: -(-len(train_rows) // _LISTS_FOR_THE_MIX)]
    dev = examples(run.with_saved_scores(dev_rows), parsed=config.fuses_parser)
    selection = fit_selection(examples(sample, parsed=False), dev)
    write_json(folder.selection, selection.to_json())
