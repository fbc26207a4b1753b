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
        {"llms": {"nargs": "+", "metavar": "MODEL[@URL]", "help": "as llm.model and llm.base_url (default: those)"}},
    ),
}
_PAPER_SPLITS = ["jobs", "geoquery_standard", "geoquery", "cfq"]


def add_studies(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(required=True, metavar="NAME", dest="study")
    for name, (summary, options) in _STUDIES.items():
        study = studies.add_parser(name, help=summary, description=summary, epilog="--config.* overrides also apply.")
        several = "; repeat it for each split (default: the paper's four)" if name == "paper1" else ""
        study.add_argument("--config", action="append", help=f"a file or a shipped name, then perhaps :small{several}")
        study.add_argument("--workdir", type=Path, help="the study's folder (default: under runs/)")
        for option, settings in options.items():
            study.add_argument(f"--{option}", **settings)
        study.set_defaults(options=list(options), default_configs=_PAPER_SPLITS if several else [None])
