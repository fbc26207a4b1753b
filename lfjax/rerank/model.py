"""The reranker: an encoder under Hugging Face's sequence-classification head."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lfjax.cache import content_seed
from lfjax.models import bert, weights
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.layers import NO_DROPOUT, Dropout
from lfjax.models.packed import PackedEncoder


class Reranker(nnx.Module):
    """The whole model, or only its upper part: then it starts from the states of the layers below."""

    def __init__(
        self, embeddings: bert.Embeddings | None, layers: Sequence[bert.EncoderLayer], head: bert.Head
    ) -> None:
        self.embeddings = embeddings
        self.layers = nnx.List(layers)
        self.head = head

    @classmethod
    def of(cls, config: bert.BertConfig) -> "Reranker":
        """With placeholders for weights."""
        encoder = bert.Encoder(config)
        return cls(encoder.embeddings, list(encoder.layers), bert.Head(config.width))

    @property
    def width(self) -> int:
        return self.head.dense.weight.shape[0]

    def lower(self, layers: int, dtype: np.dtype) -> PackedEncoder:
        """All that lies below the top `layers` layers."""
        assert self.embeddings is not None
        return PackedEncoder(self.embeddings, list(self.layers)[:-layers], dtype)

    def upper(self, layers: int) -> "Reranker":
        """The head and the top `layers` layers. More than there are takes in the embeddings."""
        if layers > len(self.layers):
            return self
        return Reranker(None, list(self.layers)[len(self.layers) - layers :], self.head)

    def with_upper(self, upper: "Reranker") -> "Reranker":
        lower = list(self.layers)[: len(self.layers) - len(upper.layers)]
        return Reranker(upper.embeddings or self.embeddings, [*lower, *upper.layers], upper.head)

    def flops(self, tokens: int, candidates: int, span: float) -> float:
        """Of a forward pass over groups of about `span` tokens. The last layer runs for first tokens alone."""
        width = self.width
        if not self.layers:
            return 2.0 * candidates * width**2
        last = self.layers[-1]
        weights = 4 * width**2 + 2 * last.up.weight.size
        whole = (len(self.layers) - 1) * tokens * (weights + 2 * span * width)
        return 2.0 * (whole + candidates * (weights + width**2 + 2 * span * width * last.heads))

    def __call__(
        self,
        x: Float[Array, "rows tokens width"] | Int[Array, "rows tokens 3"],
        visible: Bool[Array, "rows tokens tokens"],
        starts: Int[Array, "rows n"],
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[Float[Array, "rows n"], Float[Array, "rows n width"]]:
        """Each candidate's score, and the final state of its first token, which the head reads."""
        rows = jnp.arange(len(x))[:, None]
        by_token = dropout.fold_in(rows).fold_in(jnp.arange(x.shape[1]))
        by_candidate = dropout.fold_in(rows).fold_in(starts)
        if self.embeddings is not None:
            x = by_token(self.embeddings(x), 0)
        for number, layer in enumerate(list(self.layers)[:-1], 2):
            x = layer(x, visible, by_token.fold_in(number))
        pooled = x[rows, starts]
        if self.layers:
            pooled = self.layers[-1].at_tokens(x, pooled, visible[rows, starts], by_candidate.fold_in(1))
        pooled = pooled.astype(jnp.float32)  # in bfloat16 the head would tie close scores
        return self.head(pooled, by_candidate.fold_in(0)), pooled


def load_reranker(checkpoint: Checkpoint, seed: int | None = None) -> Reranker:
    model, fresh = Reranker.of(bert.BertConfig.of(checkpoint)), functools.partial(fresh_head, seed)
    return weights.load(model, checkpoint, bert.renames_with_head(checkpoint), fresh=fresh)


def fresh_head(seed: int | None, path: str, shape: tuple[int, ...]) -> np.ndarray | None:
    """With a seed, whatever a checkpoint lacks of a one-score head is drawn as Hugging Face draws it."""
    if seed is None or not path.startswith("head."):
        return None
    spread = 0.02 if path.endswith("weight") else 0
    return np.random.default_rng(content_seed(seed, path)).normal(0, spread, shape).astype(np.float32)


def save_reranker(model: nnx.Module, origin: Checkpoint, folder: Path) -> None:
    """Write all that scoring needs, so that a run works where `origin` cannot be had."""
    weights.save(model, bert.renames_with_head(origin), origin, folder)
    (folder / "tokenizer.json").write_text(origin.tokenizer.to_str(), "utf-8")
