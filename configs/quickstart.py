"""The whole pipeline in minutes on a laptop, on 120 model-written pairs of SQL and questions.

python train.py --config configs/quickstart.py    # docs/results.md has scores
"""

from lfjax.config import Config


def get_config() -> Config:
    return Config().override(
        {
            "data.dataset": "sample/sql",
            "data.held_out_share": 0.2,
            "llm.model": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "llm.max_tokens": 40,
            "generate.candidates": 4,
            "generate.max_draws": 4,
            "generate.exemplars": 4,
            "generate.instruction": "Write the question that each SQL query answers.",
            "generate.source_label": "SQL",
            "generate.text_label": "Question",
            "quality.metrics": ("chrf",),
            "reranker.epochs": 10,
            "reranker.neighbour_lists": 1,
        }
    )
