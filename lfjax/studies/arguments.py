"""The studies' command lines. Each option is passed by name to its study's `run`."""

import argparse
from pathlib import Path
from typing import Any

from lfjax.config_files import split_commas

_SIZES = {
    "type": int,
    "nargs": "+",
    "default": [4, 8, 16, 32],
    "metavar": "N",
    "help": "list sizes (default: 4 8 16 32)",
}
_LLMS = {"nargs": "+", "metavar": "MODEL[@URL]", "help": "as llm.model and llm.base_url (default: the config's)"}
_ROUNDS = {"type": int, "help": "how many (default: 5, or refine.rounds if that is lower)"}
_METHOD = {
    "default": "prog_refine_zero_shot",
    "choices": ["prog_refine_zero_shot", "prog_refine", "gated"],
    "help": "(default: prog_refine_zero_shot)",
}
_STUDIES: dict[str, tuple[str, dict[str, dict[str, Any]]]] = {
    "metrics": (
        "How well each metric and combination agrees with correct/incorrect labels (table 1).",
        {
            "file": {"help": "labelled rows (default: the config's test rows)"},
            "label": {"default": "correct", "help": "the field or column that holds the label (default: correct)"},
            "threshold": {"type": float, "help": "for ratings: a candidate is correct from this value up"},
            "metrics": {"type": split_commas, "help": "separated by commas (default: evaluate.metrics)"},
        },
    ),
    "paper1": (
        "Every method on each config, over several seeds (table 2).",
        {"seeds": {"type": int, "default": 5, "help": "how many, counting on from the config's (default: 5)"}},
    ),
    "sweep": (
        "A grid of config fields, chosen on dev. The default grid is that of appendix A.",
        {
            "grid": {"nargs": "+", "action": "append", "metavar": ("FIELD", "VALUE"), "help": "one axis; repeat it"},
            "method": {"default": "reranker", "help": "the method to judge by (default: reranker)"},
            "metric": {"help": "the metric to judge by (default: the first of evaluate.metrics)"},
        },
    ),
    "list-size": ("List size in training against list size at test (figure 2).", {"sizes": _SIZES}),
    "budget": (
        "Fixed and variable list sizes under one budget of draws (tables 3 and 4).",
        {
            "sizes": _SIZES,
            "variable": {"type": int, "default": 10, "help": "the draws in a variable-size list (default: 10)"},
            "draws": {"type": int, "help": "the budget (default: the smallest size, for every training source)"},
        },
    ),
    "llm-reranker": (
        "Each LLM as generator, under the reranker and under each LLM as reranker (table 5).",
        {"llms": _LLMS},
    ),
    "paper2": ("Every editing method on each config's test sets (the editing paper's tables 1 and 4).", {}),
    "rounds": (
        "The scores after each round of editing (its table 2).",
        {"rounds": _ROUNDS, "method": _METHOD},
    ),
    "actions": ("A programmer for each kind and order of action (its table 3).", {"rounds": _ROUNDS}),
    "corruption": (
        "How far to corrupt the actions of the interpreter's exemplars (its table 5).",
        {"rates": {"type": float, "nargs": "+", "default": [0, 0.2, 0.5, 1], "help": "(default: 0 0.2 0.5 1)"}},
    ),
    "interpreters": ("Each LLM as the interpreter (its table 9).", {"llms": _LLMS, "method": _METHOD}),
    "domain-gap": (
        "Unigram KL divergence and MAUVE between the splits' references (its tables 6 and 7).",
        {"model": {"default": "FacebookAI/roberta-base", "help": "the encoder that gives MAUVE its features"}},
    ),
}
SEVERAL_CONFIGS = {"paper1": ["jobs", "geoquery_standard", "geoquery", "cfq"], "paper2": ["kashmiri", "amr"]}
"""The studies that take several configs, and their papers' own."""


def add_studies(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(required=True, metavar="NAME", dest="study")
    for name, (summary, options) in _STUDIES.items():
        study = studies.add_parser(name, help=summary, description=summary, epilog="--config.* overrides also apply.")
        several = "; repeat it for each task (default: the paper's)" if name in SEVERAL_CONFIGS else ""
        study.add_argument("--config", action="append", help=f"a file or a shipped name, then perhaps :small{several}")
        study.add_argument("--workdir", type=Path, help="the study's folder (default: under runs/)")
        for option, settings in options.items():
            study.add_argument(f"--{option}", **settings)
        study.set_defaults(options=list(options), default_configs=SEVERAL_CONFIGS.get(name, [None]))
