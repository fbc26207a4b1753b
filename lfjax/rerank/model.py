"""The reranker: an encoder under Hugging Face's sequence-classification head."""

from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lfjax.cache import content_seed
from lfjax.models import bert, weights
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.layers import dropout


class Reranker(nnx.Module):
    """The whole model, or only its upper part: then it starts from the states of the layers below."""

    def __init__(
        self, embeddings: bert.Embeddings | None, layers: Sequence[bert.EncoderLayer], head: bert.Head
    ) -> None:
        self.embeddings = embeddings
        self.layers = nnx.List(layers)
        self.head = head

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
        width = self.head.dense.weight.shape[0]
        if not self.layers:
            return 2.0 * candidates * width**2
        last = self.layers[-1]
        weights = 4 * width**2 + 2 * last.up.weight.size
        whole = (len(self.layers) - 1) * tokens * (weights + 2 * span * width)
        return 2.0 * (whole + candidates * (weights + width**2 + 2 * span * width * last.heads))

    def pool(
        self,
        x: Float[Array, "rows tokens width"] | Int[Array, "rows tokens 3"],
        visible: Bool[Array, "rows tokens tokens"],
        starts: Int[Array, "rows n"],
        rate: float = 0.0,
        key: Array | None = None,
    ) -> Float[Array, "rows n width"]:
        """The final state of each candidate's first token."""
        keys = [None if key is None else jax.random.fold_in(key, site) for site in range(2, len(self.layers) + 3)]
        if self.embeddings is not None:
            x = dropout(self.embeddings(x), rate, keys[-1], 0)
        for layer, layer_key in zip(list(self.layers)[:-1], keys, strict=False):
            x = layer(x, visible, rate, layer_key)
        rows = jnp.arange(len(x))[:, None]
        pooled = x[rows, starts]
        if self.layers:
            pooled = self.layers[-1].at_tokens(x, pooled, visible[rows, starts], rate, keys[-2])
        return pooled.astype(jnp.float32)  # in bfloat16 the head would tie close scores

    def __call__(
        self,
        x: Float[Array, "rows tokens width"] | Int[Array, "rows tokens 3"],
        visible: Bool[Array, "rows tokens tokens"],
        starts: Int[Array, "rows n"],
        rate: float = 0.0,
        key: Array | None = None,
    ) -> Float[Array, "rows n"]:
        return self.head(self.pool(x, visible, starts, rate, key), rate, key)


def load_reranker(checkpoint: Checkpoint, seed: int | None = None) -> Reranker:
    """With a seed, whatever the checkpoint lacks of a one-score head is drawn as Hugging Face draws it."""

    def fresh(path: str, shape: tuple[int, ...]) -> np.ndarray | None:
        if seed is None or not path.startswith("head."):
            return None
        spread = 0.02 if path.endswith("weight") else 0
        return np.random.default_rng(content_seed(seed, path)).normal(0, spread, shape).astype(np.float32)

    config = bert.BertConfig.of(checkpoint)
    encoder = bert.Encoder(config)
    model = Reranker(encoder.embeddings, list(encoder.layers), bert.Head(config.width))
    return weights.load(model, checkpoint, bert.renames_with_head(checkpoint), fresh=fresh)


def save_reranker(model: Reranker, origin: Checkpoint, folder: Path) -> None:
    """Write all that scoring needs, so that a run works where `origin` cannot be had."""
    weights.save(model, bert.renames_with_head(origin), origin, folder)
    (folder / "tokenizer.json").write_text(origin.tokenizer.to_str(), "utf-8")
