"""The recipes that the shipped configs share."""

from typing import Any

from lfjax.config import BASELINES, Config, LLMConfig
from lfjax.errors import UserError

# Both papers have one LLM, and show it each source as it is.
_PAPERS_POOL = {"generate.generators": ("llm",), "generate.shows": "source", "generate.exemplar_search": "tfidf"}
_PAPER = {
    "llm.model": "Qwen/Qwen2.5-Coder-7B",
    "generate.candidates": 8,
    "generate.max_draws": 64,
    "generate.exemplars": 15,
    "generate.exemplar_search": "random",
    "generate.source_label": "Query",
    "generate.text_label": "Question",
    "quality.metrics": ("bleurt", "prism", "parser"),
    "parser.model": "Salesforce/codet5-base",
    "parser.epochs": 30,
    "parser.pairs_per_step": 32,
    "parser.learning_rate": 1e-4,
    "reranker.model": "microsoft/codebert-base",
    "reranker.layout": "joint",
    "reranker.epochs": 100,
    "reranker.head_epochs": 10,
    "reranker.patience": 10,
    "reranker.lists_per_step": 1,
    "reranker.trainable_layers": 1,
    "reranker.learning_rate": 1e-4,
    "reranker.neighbour_lists": 0,
    "evaluate.metrics": ("bleurt", "parser", "prism", "chrf", "bartscore"),
}
_SMALL = {
    "generate.source_label": "Query",
    "generate.text_label": "Question",
    "quality.metrics": ("chrf", "parser"),
    "faithfulness.max_lists": 3000,
    "evaluate.metrics": ("chrf", "bleu", "parser", "bartscore"),
}
_EDITING_PAPER = {
    "llm.model": "Qwen/Qwen2.5-7B-Instruct",
    "llm.temperature": 0.0,
    "generate.candidates": 1,
    "generate.max_draws": 1,
    "programmer.learns_from": "drafts",
    "programmer.epochs": 10,
    "programmer.pairs_per_step": 4,
    "programmer.learning_rate": 1e-4,
    "refine.corpus_stop": 0.95,
    "quality.metrics": ("chrf",),
    "reranker.layout": "shared",
    "reranker.neighbour_lists": 0,
    "evaluate.metrics": ("bleu", "bertscore", "chrf"),
    "evaluate.baselines": BASELINES,
}
_EDITING_SMALL = {
    "llm.model": LLMConfig.model,
    "llm.max_tokens": 96,
    "programmer.model": "google/flan-t5-small",
    "programmer.pairs_per_step": 8,
    "programmer.learning_rate": 1e-3,
    "programmer.max_passes": 4000,
    "programmer.max_output_tokens": 128,
    "interpreter.exemplars": 2,
    "refine.rounds": 3,
    "metrics.bertscore_model": "FacebookAI/roberta-base",
}


def reranking_paper(form: str, task: dict[str, Any], *, full: dict[str, Any], small: dict[str, Any]) -> Config:
    """A task under the reranking paper's recipe or, in its `small` form, with lfjax's default models."""
    return Config().override(_PAPERS_POOL | task | (_SMALL | small if _is_small(form) else _PAPER | full))


def editing_paper(form: str, task: dict[str, Any], *, small: dict[str, Any]) -> Config:
    """A task under the programmer-interpreter paper's recipe, perhaps with small models."""
    return Config().override(_PAPERS_POOL | _EDITING_PAPER | task | (_EDITING_SMALL | small if _is_small(form) else {}))


def _is_small(form: str) -> bool:
    if form not in ("", "small"):
        raise UserError(f"This config has no form {form!r}. Its only other form is 'small'.")
    return bool(form)
