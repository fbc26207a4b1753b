"""A general run for SQL, from Spider's training pairs. It takes about an hour on a laptop.

    python train.py --config configs/sql.py --workdir runs/sql    # docs/results.md has scores

Use it as it is on your own queries, or start a run on your own pairs from it with --config.base=runs/sql.
"""

from lfjax.config import Config


def get_config() -> Config:
    return Config().override(
        {
            "data.dataset": "spider/standard",
            # Dev has databases of its own, so that what is fitted on it holds for a schema that the run has not seen.
            "data.group_column": "database",
            "data.held_out_share": 0.05,
            "data.max_train": 120,
            "data.max_dev": 80,
            "data.max_test": 80,
            "llm.max_tokens": 64,
            "generate.generators": ("finetuned", "llm", "literal"),
            "generate.candidates": 4,
            "generate.max_draws": 4,
            "generate.exemplars": 4,
            "generate.instruction": "Write the question that each SQL query answers.",
            "generate.source_label": "SQL",
            "generate.text_label": "Question",
            "finetuned.epochs": 2,
            "finetuned.pairs_per_step": 16,
            "quality.metrics": ("chrf",),
            "reranker.lists_per_step": 4,
            # Fitted to people's labels of LLMs' texts, on the tuning databases of benchmarks/faithfulness.py.
            "faithfulness.scale": 0.28,
            "faithfulness.shift": 0.55,
        }
    )
