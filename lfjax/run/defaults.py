"""The `auto` settings, as the data and any base run decide them."""

from typing import Any

from lfjax.config import Config, is_function
from lfjax.data.rows import mostly_rated
from lfjax.data.splits import Data
from lfjax.run.folder import RunFolder
from lfjax.run.language import sample_texts
from lfjax.text import is_english, mostly_latin

_AUTO = ("reranker.model", "reranker.learns", "reranker.layout", "finetuned.model", "quality.metrics")
# It has learnt entailment, and so starts out knowing that "older" contradicts "younger".
_ENTAILMENT_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"


def with_auto_resolved(config: Config, data: Data, folder: RunFolder) -> Config:
    """A run that has begun keeps what it has."""
    given, defaults = config.flat(), Config().flat()
    left = [name for name in _AUTO if given[name] == defaults[name]]
    if folder.config_file.exists() and any(folder.path.glob("candidates/*")):
        chosen = folder.read_config().flat()
    else:
        chosen = _suited_to(data, config)
    return config.override({name: chosen[name] for name in left})


def _suited_to(data: Data, config: Config) -> dict[str, Any]:
    sources, texts = sample_texts(data)
    english, learns = is_english(texts), _what_to_learn(data, config)
    encoder = "FacebookAI/xlm-roberta-base"
    if english and mostly_latin(sources):
        encoder = _ENTAILMENT_ENCODER if learns == "faithfulness" else "FacebookAI/roberta-base"
    chosen = {
        "reranker.model": encoder,
        "reranker.learns": learns,
        "reranker.layout": "joint" if learns == "faithfulness" else "shared",
        "finetuned.model": "google/flan-t5-small",
        "quality.metrics": ("chrf", "bartscore") if english else ("chrf",),
    }
    if config.base:
        base = RunFolder(config.base)
        base.finished_config({}, ())
        chosen["reranker.model"] = str(base.reranker.absolute())
        if base.finetuned.exists():
            chosen["finetuned.model"] = str(base.finetuned.absolute())
    return chosen


def _what_to_learn(data: Data, config: Config) -> str:
    if config.reranker.learns != "auto":
        return config.reranker.learns
    rows = data.splits["train"]
    # Ratings on a scale, or a function, say what the user wants. Marks of right and wrong are evidence on faithfulness.
    graded = mostly_rated(rows) and not all(row.is_labelled for row in rows if row.has_quality)
    has_own_measure = graded or any(map(is_function, config.quality.metrics))
    return "quality" if has_own_measure or config.reranker.layout != "auto" else "faithfulness"
