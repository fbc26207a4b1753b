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
from lfjax.models.packed import Batch, Group, PackedEncoder
from lfjax.rerank.layouts import Layouts, TextList
from lfjax.rerank.model import Reranker, load_reranker

Seats = dict[tuple[int, int], list[tuple[int, int]]]
"""For each device and row, the group and the column of each candidate there."""

_score_rows = parallel(Reranker.__call__, (None, 0, 0, 0))


def make_layouts(checkpoint: Checkpoint, config: RerankerConfig) -> Layouts:
    return Layouts(checkpoint.tokenizer, config.layout, min(config.max_tokens, BertConfig.of(checkpoint).max_tokens))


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
        assert model.embeddings is not None
        self._lower = PackedEncoder(model.embeddings, list(model.layers)[:-1], dtype)
        self._upper = replicate(model.upper(1))

    def __call__(self, chunks: Iterable[Sequence[Group]]) -> list[float]:
        """The devices score one chunk while the next is laid out."""
        launches = ([self._launch(batch, groups) for batch in self._lower.batches(groups)] for groups in chunks)
        return [score for chunk in one_ahead(launches) for score in self._collect(chunk)]

    def _collect(self, launches: list[tuple[Seats, Float[Array, "devices rows seats"]]]) -> list[float]:
        scores: dict[int, list[float]] = defaultdict(list)
        for seats, launched in launches:
            found = np.asarray(launched).tolist()
            for (device, row), seated in seats.items():
                for (index, _), score in zip(seated, found[device][row], strict=False):
                    scores[index].append(score)
        return [score for index in sorted(scores) for score in scores[index]]

    def _launch(self, batch: Batch, groups: Sequence[Group]) -> tuple[Seats, Float[Array, "devices rows seats"]]:
        seats: Seats = defaultdict(list)
        for index, (device, row, column) in batch.places.items():
            seats[device, row] += [(index, column + start) for start in groups[index].starts]
        starts = np.zeros((*batch.hidden.shape[:2], power_of_two(max(map(len, seats.values())), 8)), np.int32)
        for place, seated in seats.items():
            starts[place][: len(seated)] = [column for _, column in seated]
        return seats, _score_rows(self._upper, batch.hidden, batch.visible, starts)
