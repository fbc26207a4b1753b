"""Verdicts of a trained model."""

import functools
from collections.abc import Sequence

from lfjax import forms
from lfjax.cache import content_key
from lfjax.config import Config
from lfjax.devices import compute_dtype
from lfjax.faithful.cases import Pair, Verdict
from lfjax.faithful.inputs import encode
from lfjax.faithful.model import load_faithful
from lfjax.faithful.verdicts import verdict_of
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.packed import Group, PackedEncoder
from lfjax.rerank.scoring import make_layouts

_PAIRS_AT_ONCE = 2048


class Judge:
    """A verdict depends on its own pair alone. The weights load at the first call."""

    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        self._checkpoint, self._language = checkpoint, config.data.language
        self._layouts, self._dtype = make_layouts(checkpoint, config.reranker), compute_dtype(config.precision)

    @property
    def identity(self) -> str:
        return content_key(self._checkpoint.fingerprint, self._language, self._layouts.max_tokens, self._dtype.name)

    def __call__(self, pairs: Sequence[Pair]) -> list[Verdict]:
        return self.of_forms([(forms.read(pair.source, self._language), pair.text, pair.context) for pair in pairs])

    def of_forms(self, pairs: Sequence[tuple[forms.Form, str, str]]) -> list[Verdict]:
        """Each pair is a source as it was read, a text and a context."""
        verdicts: list[Verdict] = []
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = pairs[start : start + _PAIRS_AT_ONCE]
            encoded = [encode(self._layouts, form, text, context) for form, text, context in some]
            found: dict[int, Verdict] = {}
            for batch in self._model.outputs([Group(pair.tokens, ()) for pair in encoded]):
                found |= {n: verdict_of(*some[n][:2], encoded[n], outputs) for n, outputs in batch.items()}
            verdicts += [found[number] for number in range(len(some))]
        return verdicts

    @functools.cached_property
    def _model(self) -> PackedEncoder:
        model = load_faithful(self._checkpoint)
        return PackedEncoder(model.embeddings, [*model.layers, model.outputs], self._dtype)
