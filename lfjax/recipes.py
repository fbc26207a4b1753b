"""The recipes that the shipped configs share."""

from typing import Any

from lfjax.config import Config
from lfjax.errors import UserError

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
    "evaluate.metrics": ("chrf", "bleu", "parser", "bartscore"),
}


def reranking_paper(form: str, task: dict[str, Any], *, full: dict[str, Any], small: dict[str, Any]) -> Config:
    """A task under the paper's recipe or, in its `small` form, under lfjax's defaults."""
    if form not in ("", "small"):
        raise UserError(f"This config has no form {form!r}. Its only other form is 'small'.")
    return Config().override(task | (_SMALL | small if form else _PAPER | full))
