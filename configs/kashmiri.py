"""Kashmiri to English, across domains: trained on NLLB-Seed, and tested on FLORES-200.

python train.py --config configs/kashmiri.py          # the paper's recipe, for a GPU
python train.py --config configs/kashmiri.py:small    # runs on a laptop, with models that cannot translate it

The paper uses BPCC and IN22. docs/data.md has the flags that point to your copies.
"""

from lfjax.config import Config
from lfjax.recipes import editing_paper


def get_config(form: str = "") -> Config:
    task = {
        "data.train": "kashmiri/seed:train",
        "data.dev": "kashmiri/flores:dev",
        "data.test": "kashmiri/flores:test",
        "data.source_column": "kas_Arab",
        "data.reference_column": "eng_Latn",
        "generate.instruction": "Translate from Kashmiri into English.",
        "generate.source_label": "Kashmiri",
        "generate.text_label": "English",
        "generate.exemplars": 0,
        "programmer.model": "google/mt5-base",
        "interpreter.exemplars": 10,
        "reranker.model": "FacebookAI/xlm-roberta-base",
    }
    # flan-T5 spells each Kashmiri letter in about four tokens, so a pass costs ten times what mT5's would.
    small = {"data.max_train": 60, "data.max_dev": 20, "data.max_test": 20, "generate.exemplars": 1}
    small |= {"programmer.max_passes": 400, "programmer.max_tokens": 1024, "interpreter.exemplars": 1}
    return editing_paper(form, task, small=small | {"reranker.model": "FacebookAI/roberta-base"})
