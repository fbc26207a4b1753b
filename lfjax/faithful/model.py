"""The reranker with one more output: for each token, the log-odds that it is part of an error.

A text is faithful if none of its pair's tokens is. So the chance and the place of an error cannot disagree.
"""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from lfjax.cache import content_seed
from lfjax.faithful.inputs import TOKEN_TYPES
from lfjax.models import bert, weights
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.layers import NO_DROPOUT, Dropout, Linear
from lfjax.rerank.model import fresh_head, save_reranker

# With some fifty tokens, a pair then starts at about even odds.
_FIRST_LOG_ODDS = -4.0


class Outputs(nnx.Module):
    """It runs as a last layer does."""

    def __init__(self, head: bert.Head, errors: Linear) -> None:
        self.head, self.errors = head, errors

    def __call__(self, x: Float[Array, "rows tokens width"], _: object = None) -> Float[Array, "rows tokens 2"]:
        """The head's score, which counts at a pair's first token, and the log-odds of an error."""
        x = x.astype(jnp.float32)
        return jnp.stack([self.head(x), self.errors(x)[..., 0]], -1)


class FaithfulReranker(nnx.Module):
    def __init__(self, config: bert.BertConfig) -> None:
        encoder = bert.Encoder(config)
        self.embeddings, self.layers = encoder.embeddings, encoder.layers
        self.head, self.errors = bert.Head(config.width), Linear(config.width, 1)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.head, self.errors)

    def __call__(
        self,
        tokens: Int[Array, "rows tokens 3"],
        visible: Bool[Array, "rows tokens tokens"],
        dtype: np.dtype,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "rows tokens 2"]:
        x = dropout(self.embeddings(tokens).astype(dtype), 0)
        for number, layer in enumerate(self.layers, 1):
            x = layer(x, visible, dropout.fold_in(number))
        return self.outputs(x)


def load_faithful(checkpoint: Checkpoint, seed: int | None = None) -> FaithfulReranker:
    """With a seed, a plain encoder gets what it lacks: the head, the errors' weights and the marked token types."""

    def fresh(path: str, shape: tuple[int, ...]) -> np.ndarray | None:
        if seed is not None and path.startswith("errors."):
            return np.full(shape, _FIRST_LOG_ODDS if path.endswith("bias") else 0, np.float32)
        return fresh_head(seed, path, shape)

    config = bert.BertConfig.of(checkpoint)
    model = weights.load(FaithfulReranker(config), checkpoint, bert.renames_with_head(checkpoint), fresh=fresh)
    if config.token_types < TOKEN_TYPES and not checkpoint.shapes_only:
        sides = np.asarray(model.embeddings.token_type[...])[[0, min(1, config.token_types - 1)]]
        # A mark starts as large as a word, so that the first steps already use it.
        spread = float(model.embeddings.word[...].std())
        marks = np.random.default_rng(content_seed(seed, "marks")).normal(0, spread, sides.shape)
        model.embeddings.token_type = nnx.Param(jnp.asarray(np.concatenate([sides, sides + marks]), jnp.float32))
    return model


def save_faithful(model: FaithfulReranker, origin: Checkpoint, folder: Path) -> None:
    save_reranker(model, origin, folder)
    settings = origin.config | {"type_vocab_size": len(model.embeddings.token_type)}
    (folder / "config.json").write_text(json.dumps(settings, indent=2), "utf-8")
