"""Train the reranker: the head first, then the top layers with it."""

import functools
import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from lfjax.batching import power_of_two
from lfjax.cache import content_key
from lfjax.config import Precision, RerankerConfig
from lfjax.data.rows import Row
from lfjax.devices import compute_dtype, replicate
from lfjax.errors import UserError
from lfjax.metrics.statistics import pairwise_accuracy
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.packed import Group, PackedEncoder
from lfjax.progress import progress_bar
from lfjax.rerank.features import Features, Resident, frozen_features
from lfjax.rerank.lists import LabelledList, Lists, Span, lists_loss
from lfjax.rerank.loss import margin_loss
from lfjax.rerank.model import Reranker, load_reranker
from lfjax.rerank.scoring import make_layouts
from lfjax.training.loop import Schedule, fit

log = logging.getLogger(__name__)

_list_losses = jax.jit(jax.vmap(margin_loss, (0, 0, 0, None)))


@dataclass(frozen=True)
class Trained:
    model: Reranker
    """The model with the lowest dev loss."""
    history: list[dict[str, float]]


def train_reranker(
    checkpoint: Checkpoint,
    train: Sequence[Row],
    dev: Sequence[Row],
    config: RerankerConfig,
    *,
    seed: int,
    precision: Precision,
    folder: Path,
) -> Trained:
    """Train on rows whose candidates have a quality, with checkpoints in `folder`."""
    train, dev = _informative(train, "training"), _informative(dev, "dev")
    groups, lists = _lay_out([*train, *dev], checkpoint, config)
    model = load_reranker(checkpoint, seed)
    head_epochs = min(config.head_epochs, config.epochs) if config.trainable_layers else config.epochs
    # The last layer is cheap when it runs for first tokens only, so it is never part of the frozen pass.
    upper = model.upper(max(config.trainable_layers, 1) if head_epochs < config.epochs else 1)
    features = _features(model, upper, checkpoint, groups, config, precision)
    tight = len(upper.layers) > 1

    history: list[dict[str, float]] = []
    best = model
    for name, epochs in ("head", range(head_epochs)), ("layers", range(head_epochs, config.epochs)):
        if not epochs:
            continue
        if name == "head":
            part, (table, items) = model.upper(0), _pool(Lists(features, lists, tight), upper)
        else:
            part, table, items = model.upper(config.trainable_layers), features, lists
        patience = config.patience if epochs.stop == config.epochs else None
        train_lists, dev_lists = (Lists(table, some, tight) for some in (items[: len(train)], items[len(train) :]))
        result = fit(
            part,
            functools.partial(lists_loss, margin=config.margin, rate=config.dropout),
            train_lists,
            functools.partial(_evaluate, dev_lists, config.margin),
            Schedule(f"the {name}", epochs, config.lists_per_step, config.learning_rate, patience, seed),
            folder / name,
        )
        history += result.history
        if best_epoch(history) in result.history:
            best = model.with_upper(result.best)
        model = model.with_upper(result.last)

    if (accuracy := best_epoch(history)["dev_accuracy"]) <= 0.5 + 0.2 / len(dev) ** 0.5:
        log.warning(
            "The reranker is no better than chance: it orders %.0f%% of dev pairs rightly. More rows may help.",
            100 * accuracy,
        )
    return Trained(best, history)


def best_epoch(history: list[dict[str, float]]) -> dict[str, float]:
    return min(history, key=lambda epoch: epoch["dev_loss"])


def _informative(rows: Sequence[Row], split: str) -> list[Row]:
    """A list whose candidates are all as good has no gradient, and would only cost a step."""
    kept = [row for row in rows if len({candidate.quality for candidate in row.candidates}) > 1]
    if not kept:
        raise UserError(
            f"No {split} list has two candidates of different quality, so there is nothing to learn from. "
            "Give more rows or more candidates a row, or raise llm.temperature or llm.max_tokens. To edit single "
            "drafts, name a programmer.model."
        )
    return kept


def _lay_out(
    rows: Sequence[Row], checkpoint: Checkpoint, config: RerankerConfig
) -> tuple[list[Group], list[LabelledList]]:
    laid_out = make_layouts(checkpoint, config).groups([(row.source, row.texts) for row in rows])
    numbers = itertools.count()
    lists = [
        LabelledList(
            [Span(next(numbers), len(group.tokens), group.starts) for group in groups],
            np.array([candidate.quality for candidate in row.candidates], np.float32),
        )
        for row, groups in zip(rows, laid_out, strict=True)
    ]
    return [group for groups in laid_out for group in groups], lists


def _features(
    model: Reranker,
    upper: Reranker,
    checkpoint: Checkpoint,
    groups: list[Group],
    config: RerankerConfig,
    precision: Precision,
) -> Features:
    if upper.embeddings is not None:
        return Resident.of([group.tokens for group in groups])
    assert model.embeddings is not None
    frozen = list(model.layers)[: -len(upper.layers)]
    encoder = PackedEncoder(model.embeddings, frozen, compute_dtype(precision))
    identity = content_key(checkpoint.fingerprint, len(frozen), encoder.dtype.name)
    return frozen_features(encoder, identity, groups, int(config.memory_gb * 1e9), int(config.cache_gb * 1e9))


def _pool(lists: Lists, upper: Reranker) -> tuple[Features, list[LabelledList]]:
    """While only the head trains, a candidate is one fixed vector: a group of one token."""
    vectors = []
    with progress_bar("Pooling", len(lists), "lists") as bar:
        for pooled in lists.pooled(replicate(upper)):
            vectors.append(pooled)
            bar.update()
    numbers = itertools.count()
    items = [LabelledList([Span(next(numbers), 1, [0]) for _ in item.quality], item.quality) for item in lists.lists]
    table = np.concatenate(vectors)
    return Resident(table, np.arange(len(table))), items


def _evaluate(dev: Lists, margin: float, model: Reranker) -> dict[str, float]:
    found = dev.scores(model)
    by_size: dict[int, list[np.ndarray]] = {}
    accuracies = []
    for scores, (_, quality) in zip(found, dev.lists, strict=True):
        size = power_of_two(len(scores), 8)
        padded = np.pad([scores, quality, np.ones_like(scores)], ((0, 0), (0, size - len(scores))))
        by_size.setdefault(size, []).append(padded)
        accuracies.append(pairwise_accuracy(scores, quality))
    stacks = [np.stack(padded, axis=1) for padded in by_size.values()]
    losses = np.concatenate([_list_losses(scores, quality, valid > 0, margin) for scores, quality, valid in stacks])
    return {
        "dev_loss": float(losses.mean()),
        "dev_accuracy": float(np.mean(accuracies)),
        "score_spread": float(np.mean([scores.std() for scores in found])),
    }
