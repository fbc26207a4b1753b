"""GeoQuery's standard split: FunQL to questions.

python train.py --config configs/geoquery_standard.py          # the paper's recipe, for a GPU
python train.py --config configs/geoquery_standard.py:small    # for a laptop
"""

from lfjax.config import Config
from lfjax.recipes import reranking_paper


def get_config(form: str = "") -> Config:
    task = {"data.dataset": "geoquery/standard", "generate.instruction": "# geo_query Dataset:", "llm.max_tokens": 40}
    return reranking_paper(form, task, full={}, small={"data.held_out_share": 0.25})
