"""AMR to English, across domains: trained on The Little Prince, and tested on Bio-AMR.

python train.py --config configs/amr.py          # the paper's recipe, for a GPU
python train.py --config configs/amr.py:small    # for a laptop; docs/results.md has scores

The paper trains on LDC2017T10. docs/data.md has the flags that point to your copy.
"""

from lfjax.config import Config
from lfjax.recipes import editing_paper


def get_config(form: str = "") -> Config:
    task = {
        "data.train": "amr/little-prince:train",
        "data.dev": "amr/little-prince:dev",
        "data.test": "amr/bio:test",
        "data.more_tests": ("in-domain=amr/little-prince:test",),
        "generate.instruction": "Put each AMR graph into one English sentence.",
        "generate.source_label": "AMR",
        "generate.text_label": "Sentence",
        "generate.exemplars": 5,
        "programmer.model": "google/flan-t5-base",
        "interpreter.exemplars": 5,
    }
    small = {"data.max_train": 200, "data.max_dev": 40, "data.max_test": 50, "generate.exemplars": 2}
    return editing_paper(form, task, small=small)
