"""WebNLG 2020: choose among eight real systems' texts for a set of triples. It needs no LLM.

    python train.py --config configs/webnlg.py    # docs/results.md has scores

The inputs are licensed for non-commercial use only.
"""

from lfjax.config import Config


def get_config() -> Config:
    data = {"data.dataset": "webnlg/2020", "data.max_train": 400, "data.max_dev": 160}
    # Not the default labels: those were chosen by the ratings of this set's test rows.
    return Config().override(data | {"quality.metrics": ("chrf",), "reranker.neighbour_lists": 0})
