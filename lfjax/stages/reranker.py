"""Train the reranker for quality: on the labelled lists, neighbours' references and the interpreter's rewrites."""

import functools
import logging
import shutil
from collections.abc import Sequence

from lfjax import hosts
from lfjax.data.files import write_json
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.models.bert import BertConfig
from lfjax.rerank.model import load_reranker, save_reranker
from lfjax.rerank.scoring import make_layouts
from lfjax.rerank.train import best_epoch, train_reranker
from lfjax.rerank.training_lists import merge_repeats, neighbour_lists
from lfjax.run.folder import RunFolder
from lfjax.run.language import require_readable
from lfjax.run.models import as_shown
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.stages import labelling

log = logging.getLogger(__name__)


def plan(work: Workspace) -> Plan:
    require_readable(work.encoder, work.data)
    settings, encoder, sizes = work.config.reranker, BertConfig.of(work.encoder), work.sizes
    source_copies = sizes.candidates if settings.layout == "joint" else 1
    list_tokens = source_copies * sizes.source_tokens + sizes.candidates * (sizes.text_tokens + 2)
    training = work.count_sources("train") * (settings.neighbour_lists + (2 if work.config.edits else 1))
    scored = sum(work.count_sources(split) for split in work.data.splits if split != "train")
    whole_layers = min(max(settings.trainable_layers - 1, 0), encoder.layers - 1)
    # A step's update moves every weight, which costs about what 100 tokens do.
    step_tokens = 3 * (whole_layers * list_tokens + sizes.candidates) + 100 / settings.lists_per_step
    layer_tokens = (training + scored) * list_tokens * encoder.layers + training * settings.epochs * step_tokens
    return Plan(
        [f"Train {work.encoder.name} ({settings.layout}) for up to {settings.epochs} epochs."],
        2 * encoder.layer_parameters * layer_tokens,
    )


def check(work: Workspace) -> None:
    work.encoder.verify(functools.partial(load_reranker, seed=work.config.seed))
    labelling.check(work)


def build(work: Workspace) -> None:
    config, folder, settings = work.config, work.folder, work.config.reranker
    train, dev = merge_repeats(folder.read_lists("train")), merge_repeats(folder.read_lists("dev"))
    unrated = labelling.unrated_training_lists(work)
    neighbours = neighbour_lists(unrated, work.exemplars, settings.neighbour_lists, config.data.seed)
    train += labelling.label(work, neighbours, training=True)
    if config.edits:
        train += read_rows(folder.rewrites("train"))
        dev += read_rows(folder.rewrites("dev"))
    trained = train_reranker(
        work.encoder, train, dev, settings, seed=config.seed, precision=config.precision, folder=folder.checkpoints
    )
    hosts.on_first(lambda: save_reranker(trained.model, work.encoder, folder.reranker))
    finish(folder, trained.history, count_cuts(work, train + dev))


def count_cuts(work: Workspace, rows: Sequence[Row]) -> int:
    if cuts := make_layouts(work.encoder, work.config.reranker).count_cuts(as_shown(rows, work.config)):
        log.warning("%d training and dev candidates are too long for the reranker beside their source: cut.", cuts)
    return cuts


def finish(folder: RunFolder, history: list[dict[str, float]], cuts: int) -> None:
    """Mark the reranker, whose weights are saved, as trained."""
    write_json(
        folder.training, {"best_epoch": best_epoch(history)["epoch"], "cut_candidates": cuts, "history": history}
    )
    hosts.on_first(lambda: shutil.rmtree(folder.checkpoints, ignore_errors=True))
