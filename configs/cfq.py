"""CFQ's MCD1 split: SPARQL to questions.

python train.py --config configs/cfq.py          # the paper's recipe, for a GPU
python train.py --config configs/cfq.py:small    # for a laptop; docs/results.md has scores
"""

from lfjax.config import Config
from lfjax.recipes import reranking_paper


def get_config(form: str = "") -> Config:
    task = {"data.dataset": "cfq/mcd1", "generate.instruction": "# CFQ Dataset:", "llm.max_tokens": 64}
    # The paper steps on one list. Eight let up to eight devices share a step.
    full = {"data.max_train": 30_000, "data.max_dev": 3_000, "reranker.lists_per_step": 8, "parser.epochs": 3}
    small = {"data.max_train": 100, "data.max_dev": 40, "data.max_test": 80, "generate.exemplars": 3}
    small |= {"parser.max_pairs": 12_000, "parser.epochs": 1}
    return reranking_paper(form, task, full=full, small=small)
