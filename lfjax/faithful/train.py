"""Train all of the reranker on lists of cases."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from flax import nnx

from lfjax import hosts
from lfjax.batching import round_up
from lfjax.config import Config
from lfjax.devices import compute_dtype, device_count, on_accelerator, own_share, parallel, rounds_in_training
from lfjax.faithful.cases import Case
from lfjax.faithful.examples import MOST_CASES, ROWS, Objective, PackedList, PackedLists, lists_loss, pack, stacked
from lfjax.faithful.inputs import encode
from lfjax.faithful.model import FaithfulReranker, load_faithful
from lfjax.metrics.statistics import pairwise_accuracy
from lfjax.models.bert import BertConfig
from lfjax.models.checkpoint import Checkpoint
from lfjax.progress import progress_bar
from lfjax.rerank.layouts import Layouts
from lfjax.rerank.scoring import make_layouts
from lfjax.training.loop import Schedule, fit

CaseLists = Sequence[Sequence[Case]]

CASES_A_LIST = 5
_DEV_LISTS_AT_ONCE = 4


def train_faithful(
    checkpoint: Checkpoint, epochs: Sequence[CaseLists], dev: CaseLists, config: Config, folder: Path
) -> tuple[FaithfulReranker, list[dict[str, float]]]:
    """The model with the lowest dev loss, and each epoch's losses. Every epoch has the same number of lists."""
    settings, layouts = config.reranker, make_layouts(checkpoint, config.reranker)
    lists, width = [*(cases for epoch in epochs for cases in epoch), *dev], _row_width(epochs[0], layouts)
    with progress_bar("Laying out the lists", len(lists), "lists") as bar:
        packed = []
        for cases in lists:
            packed.append(pack(cases, layouts, width))
            bar.update()
    arrays = stacked(packed)

    # Most of an encoder's weights are the vectors of words that these lists lack. Adam need not carry those.
    model = load_faithful(checkpoint, config.seed)
    used, numbers = np.unique(arrays.tokens[..., 0], return_inverse=True)
    np.asarray(arrays.tokens)[..., 0] = numbers.reshape(arrays.case.shape)
    words = np.array(model.embeddings.word[...])
    model.embeddings.word = nnx.Param(words[used])

    shape = BertConfig.of(checkpoint)
    training = jax.tree.map(lambda array: array[: -len(dev)], arrays)
    objective = Objective(settings.margin, compute_dtype(config.precision), rounds_in_training(config.precision))
    result = fit(
        model,
        functools.partial(lists_loss, objective=objective, rate=settings.dropout),
        PackedLists(training, len(epochs), 2 * shape.layers * shape.layer_parameters),
        _Evaluation(jax.tree.map(lambda array: array[-len(dev) :], arrays), objective),
        Schedule(
            "the reranker",
            range(len(epochs)),
            settings.lists_per_step,
            settings.learning_rate,
            settings.patience,
            config.seed,
            config.precision,
            decays=True,
        ),
        folder / "whole",
        folder.with_name("tensorboard"),
    )
    words[used] = result.best.embeddings.word[...]
    result.best.embeddings.word = nnx.Param(words)
    return result.best, result.history


def _row_width(lists: CaseLists, layouts: Layouts) -> int:
    """Room for a few cases of the usual length, and for two of all but the longest."""
    firsts = [cases[0] for cases in lists[:: 1 + len(lists) // 500]]
    lengths = [len(encode(layouts, case.form, case.text).tokens) for case in firsts]
    wanted = max(np.mean(lengths) * CASES_A_LIST / ROWS, 1.1 * np.quantile(lengths, 0.98))
    return round_up(int(wanted), 64 if on_accelerator() else 16)


class _Evaluation:
    def __init__(self, lists: PackedList, objective: Objective) -> None:
        self._lists, self._run = lists, parallel(objective.of_lists, (None, 0))

    def __call__(self, model: FaithfulReranker) -> dict[str, float]:
        """Means over the lists."""
        count, size, sums = len(self._lists.tokens), device_count() * _DEV_LISTS_AT_ONCE, np.zeros(2)
        for start in range(0, count, size):
            numbers = own_share(np.arange(start, start + size).reshape(device_count(), -1))
            some = PackedList(*(array[np.minimum(numbers, count - 1)] for array in self._lists))
            losses, scores = jax.device_get(self._run(model, some))
            real = np.arange(MOST_CASES) <= some.case.max((-2, -1))[..., None]
            accuracy = pairwise_accuracy(scores, np.where(real, some.quality, np.nan))
            sums += [np.sum(terms, where=numbers < count, dtype=float) for terms in (losses, accuracy)]
        loss, accuracy = (np.sum(hosts.gather(sums.tolist()), 0) / count).tolist()
        return {"dev_loss": loss, "dev_accuracy": accuracy}
