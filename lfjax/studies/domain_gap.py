"""The editing paper's tables 6 and 7: how far apart the splits' references are."""

import importlib.util
import itertools
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.stats
from jaxtyping import Float

from lfjax.data.splits import load_data
from lfjax.devices import compute_dtype
from lfjax.errors import UserError
from lfjax.models import bert
from lfjax.models.checkpoint import find_checkpoint
from lfjax.models.packed import Group, PackedEncoder, make_tokens
from lfjax.models.vocabulary import clip
from lfjax.studies import plots
from lfjax.studies.study import Report, Study

_SMOOTHING = 1e-4
_MOST_FOR_MAUVE = 5000
_FEWEST_FOR_MAUVE = 10


def run(study: Study, model: str) -> Report:
    if not importlib.util.find_spec("mauve"):
        raise UserError("MAUVE needs the mauve-text package, which is GPL. Install it with: pip install mauve-text")
    config, checkpoint = study.config, find_checkpoint(model, "--model", bert.MODEL_TYPES)
    texts = {
        split: [text for row in rows for text in row.references]
        for split, rows in load_data(config.data).splits.items()
    }
    if few := [split for split, some in texts.items() if len(some) < _FEWEST_FOR_MAUVE]:
        raise UserError(f"MAUVE needs at least {_FEWEST_FOR_MAUVE} references in each split, and {few[0]} has fewer.")
    layers = bert.load_encoder(checkpoint)
    encoder = PackedEncoder(layers.embeddings, list(layers.layers), compute_dtype(config.precision))

    def features(some: list[str]) -> Float[np.ndarray, "texts width"]:
        sample = random.Random(config.data.seed).sample(some, min(len(some), _MOST_FOR_MAUVE))
        ids = [encoding.ids for encoding in checkpoint.tokenizer.encode_batch_fast(sample)]
        groups = [Group(make_tokens(own), [0]) for own in clip(ids, bert.BertConfig.of(checkpoint).max_tokens, model)]
        return np.stack([s.astype(np.float32).mean(0) for batch in encoder.outputs(groups) for s in batch.values()])

    import mauve

    found, figures = {split: features(some) for split, some in texts.items()}, {}
    for first, second in itertools.combinations(texts, 2):
        figures[f"{first}, {second}"] = {
            "kl": unigram_kl(texts[second], texts[first]),
            "mauve": float(mauve.compute_mauve(p_features=found[first], q_features=found[second]).mauve),
        }
    notes = [
        "References: " + ", ".join(f"{len(some):,} {split}" for split, some in texts.items()) + ".",
        f"KL: of the second split's words from the first's, in nats, with {_SMOOTHING:g} added to each count.",
        f"MAUVE: mauve-text, on the mean last-layer state of {model}. Under a few thousand texts it runs high.",
    ]
    rows = [[name, f"{gap['kl']:.2f}", f"{gap['mauve']:.3f}"] for name, gap in figures.items()]
    panels = {measure: {name: gap[measure] for name, gap in figures.items()} for measure in ("kl", "mauve")}
    return Report(["splits", "KL", "MAUVE"], rows, notes, figures, plots.dots(panels))


def unigram_kl(texts: Sequence[str], others: Sequence[str]) -> float:
    counts = [Counter(word for text in side for word in text.split()) for side in (texts, others)]
    words = sorted(counts[0] | counts[1])
    return float(scipy.stats.entropy(*([side[word] + _SMOOTHING for word in words] for side in counts)))
