"""Jobs: Prolog queries to questions.

python train.py --config configs/jobs.py          # the paper's recipe, for a GPU
python train.py --config configs/jobs.py:small    # for a laptop; docs/results.md has scores
"""

from lfjax.config import Config
from lfjax.recipes import reranking_paper


def get_config(form: str = "") -> Config:
    task = {"data.dataset": "jobs/standard", "generate.instruction": "# jobs Dataset:", "llm.max_tokens": 48}
    return reranking_paper(
        form,
        task,
        full={},
        small={
            "data.max_train": 100,
            "data.max_dev": 40,
            "data.max_test": 80,
            "generate.exemplars": 4,
            "parser.epochs": 10,
        },
    )
