"""WebNLG 2020: choose among eight real systems' texts for a set of triples. It needs no LLM.

    python train.py --config configs/webnlg.py
    python train.py --config configs/webnlg.py:unseen    # trained on no triple of the test inputs; see docs/results.md

The inputs are licensed for non-commercial use only.
"""

from lfjax import Config, UserError


def get_config(form: str = "") -> Config:
    if form not in ("", "unseen"):
        raise UserError(f"This config has no form {form!r}. Its only other form is 'unseen'.")
    data = {"data.dataset": "webnlg/2020", "data.max_train": 400, "data.max_dev": 160}
    if form:
        data |= {"data.dataset": "webnlg/unseen", "faithfulness.max_lists": 4000}
    # Not the default labels: those were chosen by the ratings of this set's test rows.
    return Config().override(data | {"quality.metrics": ("chrf",), "reranker.neighbour_lists": 0})
