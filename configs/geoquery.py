"""GeoQuery's query split: FunQL to questions, with no test form seen in training.

python train.py --config configs/geoquery.py          # the paper's recipe, for a GPU
python train.py --config configs/geoquery.py:small    # for a laptop; docs/results.md has scores
"""

from lfjax.config import Config
from lfjax.recipes import reranking_paper


def get_config(form: str = "") -> Config:
    task = {"data.dataset": "geoquery/query", "generate.instruction": "# geo_query Dataset:", "llm.max_tokens": 40}
    return reranking_paper(form, task, full={}, small={"data.held_out_share": 0.25})
