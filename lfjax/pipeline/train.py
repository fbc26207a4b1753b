"""`train`: every stage in order, each skipped if its files are there."""

import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from lfjax.config import Config
from lfjax.data.neighbours import Pairs
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.data.splits import SPLITS, Data, load_data
from lfjax.devices import keep_compiled_programs
from lfjax.errors import UserError
from lfjax.generate.candidates import generate, sources_without_candidates
from lfjax.llm.local import LocalLLM
from lfjax.metrics.bertscore import BertScore
from lfjax.metrics.labels import label
from lfjax.metrics.protocol import Metric
from lfjax.metrics.scores import open_metrics
from lfjax.models import bert
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.pipeline.evaluate import evaluate_run, reported_metrics
from lfjax.pipeline.folder import RunFolder, write_json, write_rows
from lfjax.pipeline.plan import print_plan
from lfjax.pipeline.run import Run
from lfjax.rerank.model import save_reranker
from lfjax.rerank.scoring import make_layouts
from lfjax.rerank.train import best_epoch, train_reranker
from lfjax.rerank.training_lists import merge_repeats, neighbour_lists
from lfjax.selection.fitting import Example, fit_selection

log = logging.getLogger(__name__)

_LISTS_FOR_THE_MIX = 2000


def train(config: Config, workdir: str | Path) -> dict[str, Any]:
    """Generate, label, train and evaluate in `workdir`, resuming what is there. Returns what results.json holds."""
    data = load_data(config.data)
    folder = RunFolder(workdir)
    keep_compiled_programs()
    with folder.locked():
        folder.begin(config, data.fingerprint())
        if not folder.training.exists():
            _train_stages(config, data, folder)
        shutil.rmtree(folder.checkpoints, ignore_errors=True)
        if not folder.selection.exists():
            _fit_selection(config, folder)
        return evaluate_run(folder, config)


def _train_stages(config: Config, data: Data, folder: RunFolder) -> None:
    rows = [row for split in data.splits.values() for row in split]
    listed = all(folder.candidates(split).exists() for split in SPLITS)
    encoder = find_checkpoint(config.reranker.model, "reranker.model", bert.MODEL_TYPES)
    llm = LocalLLM(config.llm, config.precision) if not listed and sources_without_candidates(rows) else None
    labelling = () if all(row.has_quality for row in rows) else config.quality.metrics
    metrics = open_metrics([*labelling, *reported_metrics(config, data.splits["test"])], config.metrics)
    print_plan(config, data, llm.checkpoint if llm else None, encoder)
    scorers = [metric.checkpoint for metric in metrics.values() if isinstance(metric, BertScore)]
    for checkpoint in [encoder, *scorers, *([llm.checkpoint] if llm else [])]:
        checkpoint.verify()

    pairs = Pairs(data.pairs)
    if not listed:
        # All splits at once, so that the last lists of one do not leave the LLM idle.
        generated = iter(generate(rows, llm, pairs, config.generate, config.data.seed) if llm else rows)
        del llm  # its weights would only crowd the reranker
        splits = {split: [next(generated) for _ in some] for split, some in data.splits.items()}
        _check_lists(splits)
        labelled = label(splits, {name: metrics[name] for name in labelling})
        if data.pairs:
            write_rows(folder.exemplars, data.pairs)
        for split in SPLITS:
            write_rows(folder.candidates(split), labelled[split])
    _fit_reranker(config, data, folder, encoder, pairs, {name: metrics[name] for name in labelling})


def _check_lists(splits: dict[str, list[Row]]) -> None:
    for split, rows in splits.items():
        empty = sum(not row.candidates for row in rows)
        if empty == len(rows):
            raise UserError(
                f"The LLM finished no reply for any {split} row. Raise llm.max_tokens, or try another model."
            )
        if empty:
            fate = "count as empty outputs" if split == "test" else "are left out"
            log.warning("%d %s rows got no usable candidate, and %s.", empty, split, fate)


def _fit_reranker(
    config: Config, data: Data, folder: RunFolder, encoder: Checkpoint, pairs: Pairs, metrics: dict[str, Metric]
) -> None:
    train_rows, dev_rows = (list(read_rows(folder.candidates(split))) for split in ("train", "dev"))
    # A metric's verdict on a neighbour would not be on the scale of the user's own ratings.
    unrated = [row for row, given in zip(train_rows, data.splits["train"], strict=True) if not given.has_quality]
    neighbours = neighbour_lists(unrated, pairs, config.reranker.neighbour_lists, config.data.seed)
    # The training lists come first to set the scale; their scores are in the cache.
    cleared = [row.with_column("quality", [None] * len(row.candidates)) for row in unrated if neighbours]
    neighbours = label({"train": cleared, "neighbours": neighbours}, metrics)["neighbours"]
    lists, dev = merge_repeats(train_rows) + neighbours, merge_repeats(dev_rows)

    cuts = make_layouts(encoder, config.reranker).count_cuts([(row.source, row.texts) for row in lists + dev])
    if cuts:
        log.warning("%d training and dev candidates are too long for the reranker beside their source: cut.", cuts)
    trained = train_reranker(
        encoder, lists, dev, config.reranker, seed=config.seed, precision=config.precision, folder=folder.checkpoints
    )
    save_reranker(trained.model, encoder, folder.reranker)
    summary = {"best_epoch": best_epoch(trained.history)["epoch"], "cut_candidates": cuts, "history": trained.history}
    write_json(folder.training, summary)


def _fit_selection(config: Config, folder: RunFolder) -> None:
    run = Run(folder, config)

    def examples(rows: list[Row]) -> list[Example]:
        return [
            Example(row.source, signals, np.array([candidate.quality for candidate in row.candidates]))
            for row, signals in zip(rows, run.signals(rows), strict=True)
        ]

    train_rows, dev_rows = (merge_repeats(list(read_rows(folder.candidates(split)))) for split in ("train", "dev"))
    sample = train_rows[:: -(-len(train_rows) // _LISTS_FOR_THE_MIX) or 1]
    selection = fit_selection(examples(sample), examples(run.with_saved_scores(dev_rows)))
    write_json(folder.selection, selection.to_json())
