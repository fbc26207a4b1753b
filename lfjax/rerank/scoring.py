"""Score candidate lists with a trained reranker."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Array, Float

from lfjax.batching import one_ahead, power_of_two
from lfjax.cache import content_key
from lfjax.config import Precision, RerankerConfig
from lfjax.devices import compute_dtype, parallel, replicate
from lfjax.models.bert import BertConfig
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.packed import Batch, Group
from lfjax.models.packing import by_device
from lfjax.rerank.layouts import Layouts, TextList
from lfjax.rerank.model import Reranker, load_reranker

Launch = tuple[Float[Array, "devices rows candidates"], dict[int, tuple[int, slice]]]
"""Scores on their way, and for each group the row and the span that will hold its own."""

_score_rows = parallel(lambda model, *inputs: model(*inputs)[0], (None, 0, 0, 0))


def make_layouts(checkpoint: Checkpoint, config: RerankerConfig) -> Layouts:
    layout = "joint" if config.layout == "auto" else config.layout
    return Layouts(checkpoint.tokenizer, layout, min(config.max_tokens, BertConfig.of(checkpoint).max_tokens))


class Scorer:
    """Gives each candidate its raw float32 score. The weights load at the first call."""

    def __init__(self, checkpoint: Checkpoint, config: RerankerConfig, precision: Precision) -> None:
        self._checkpoint, self._config, self._dtype = checkpoint, config, compute_dtype(precision)
        self.layouts = make_layouts(checkpoint, config)

    @property
    def identity(self) -> str:
        return content_key(self._checkpoint.fingerprint, self._config.layout, self._config.max_tokens, self._dtype.name)

    @functools.cached_property
    def _score_groups(self) -> "GroupScorer":
        return GroupScorer(load_reranker(self._checkpoint), self._dtype)

    def __call__(self, lists: Sequence[TextList]) -> list[list[float]]:
        distinct: dict[str, dict[str, None]] = defaultdict(dict)
        for source, texts in lists:
            distinct[source].update(dict.fromkeys(texts))
        merged = [(source, list(texts)) for source, texts in distinct.items()]
        pairs = ((source, text) for source, texts in merged for text in texts)
        scores = dict(zip(pairs, self._score_groups(self.layouts.chunks(merged)), strict=True))
        return [[scores[source, text] for text in texts] for source, texts in lists]


class GroupScorer:
    """The scores of groups' parts, in order."""

    def __init__(self, model: Reranker, dtype: np.dtype) -> None:
        self._lower = model.lower(1, dtype)
        self._upper = replicate(model.upper(1))

    def __call__(self, chunks: Iterable[Sequence[Group]]) -> list[float]:
        """The devices score one chunk while the next is laid out."""
        launches = ([self._launch(batch, groups) for batch in self._lower.batches(groups)] for groups in chunks)
        return [score for chunk in one_ahead(launches) for score in self._collect(chunk)]

    def _launch(self, batch: Batch, groups: Sequence[Group]) -> Launch:
        devices, height = batch.hidden.shape[:2]
        columns: list[list[int]] = [[] for _ in range(devices * height)]  # of the first token of each candidate
        spans = {}
        for index, (row, column) in batch.places.items():
            first = len(columns[row])
            columns[row] += [column + start for start in groups[index].starts]
            spans[index] = row, slice(first, len(columns[row]))
        size = power_of_two(max(map(len, columns)), 8)
        starts = np.array([some + [0] * (size - len(some)) for some in columns], np.int32)
        return _score_rows(self._upper, batch.hidden, batch.visible, by_device(starts)), spans

    def _collect(self, launches: list[Launch]) -> list[float]:
        scores: dict[int, list[float]] = {}
        for launched, spans in launches:
            rows = np.concatenate(np.asarray(launched)).tolist()
            scores |= {index: rows[row][span] for index, (row, span) in spans.items()}
        return [score for index in sorted(scores) for score in scores[index]]
