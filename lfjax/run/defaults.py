"""The `auto` settings, as the data and any base run decide them."""

from collections import Counter
from pathlib import Path
from typing import Any

from lfjax.config import Config, is_function
from lfjax.config_files import read_templates
from lfjax.data.rows import LITERAL, mostly_rated
from lfjax.data.splits import Data
from lfjax.forms import read
from lfjax.generate.candidates import rows_to_generate
from lfjax.llm.api.addresses import remember_named
from lfjax.run.folder import RunFolder
from lfjax.run.language import sample_texts
from lfjax.text import is_english, mostly_latin

_AUTO = (
    "generate.generators",
    "reranker.model",
    "reranker.learns",
    "reranker.layout",
    "finetuned.model",
    "quality.metrics",
)
_PROMPT = ("generate.shows", "generate.exemplar_search")
# At the usual pace, a few hundred pairs make a base forget more than they teach it.
_GENTLY = {"reranker.learning_rate": 2e-5, "reranker.epochs": 3}
_FEWEST_PAIRS_FOR_A_T5 = 200
# It has learnt entailment, and so starts out knowing that "older" contradicts "younger".
_ENTAILMENT_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"


def as_users_own(config: Config) -> Config:
    """The config with its template files read, and its addresses noted as ones that the user has named."""
    config = config.override(read_templates(config.flat()))
    remember_named(config, config.flat())
    return config


def with_auto_resolved(config: Config, data: Data, folder: RunFolder) -> Config:
    """A run that has begun keeps what it has."""
    given, defaults = config.flat(), Config().flat()
    left = [name for name in (*_AUTO, *_PROMPT, *(_GENTLY if config.base else ())) if given[name] == defaults[name]]
    stored = folder.read_config().flat() if folder.config_file.exists() else {}
    # A user who now asks to learn something else gets what goes with that, or is refused if it is too late.
    asks = config.reranker.learns != "auto" or config.reranker.layout != "auto"
    turns = asks and stored.get("reranker.learns") not in ("auto", _what_to_learn(data, config))
    chosen = stored if stored and any(folder.path.glob("candidates/*")) and not turns else _suited_to(data, config)
    # Replies are paid for before any list is written, so the prompts stay even then.
    chosen |= {name: (stored or given)[name] for name in _PROMPT}
    base = config.base and str(Path(config.base).expanduser().resolve())
    return config.override({name: chosen[name] for name in left} | {"base": base})


def _suited_to(data: Data, config: Config) -> dict[str, Any]:
    sources, texts = sample_texts(data)
    english, learns = is_english(texts), _what_to_learn(data, config)
    encoder = "FacebookAI/xlm-roberta-base"
    if english and mostly_latin(sources):
        encoder = _ENTAILMENT_ENCODER if learns == "faithfulness" else "FacebookAI/roberta-base"
    chosen: dict[str, Any] = {
        "reranker.model": encoder,
        "reranker.learns": learns,
        "reranker.layout": "joint" if learns == "faithfulness" else "shared",
        "finetuned.model": "google/flan-t5-small",
        "quality.metrics": ("chrf", "bartscore") if english else ("chrf",),
    }
    has_t5 = english and len(data.pairs) >= _FEWEST_PAIRS_FOR_A_T5
    if config.base:
        base = RunFolder(config.base)
        base.finished_config({}, ())
        chosen["reranker.model"] = str(base.reranker.absolute())
        calibration = base.read_calibration(config.faithfulness)
        languages = Counter(read(source, config.data.language).language for source in sources)
        known = calibration and learns == "faithfulness" and languages.most_common(1)[0][0] in calibration.languages
        # Another encoder has nothing to forget.
        gently = known and config.reranker.model == "auto"
        chosen |= _GENTLY if gently else {name: config.flat()[name] for name in _GENTLY}
        if base.finetuned.exists():
            chosen["finetuned.model"] = str(base.finetuned.absolute())
            has_t5 = bool(data.pairs)
    generators = ["llm"]
    # Only a run that judges faithfulness can tell when a cheaper text will do, or when none does.
    if learns == "faithfulness":
        writes = config.edits or bool(rows_to_generate(data.rows))  # repair may write a given draft anew
        has_t5 = has_t5 and writes and any(row.references for row in data.splits["dev"])
        generators = ["finetuned", "llm", LITERAL] if has_t5 else ["llm", LITERAL]
    return chosen | {"generate.generators": generators}


def _what_to_learn(data: Data, config: Config) -> str:
    if config.reranker.learns != "auto":
        return config.reranker.learns
    # Ratings on a scale, or a function, say what the user wants. Marks of right and wrong are evidence on faithfulness.
    graded = mostly_rated(data.splits["train"]) and not data.has_marks
    has_own_measure = graded or any(map(is_function, config.quality.metrics))
    return "quality" if has_own_measure or config.reranker.layout != "auto" else "faithfulness"
