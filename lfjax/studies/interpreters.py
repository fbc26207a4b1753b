"""The editing paper's table 9: one programmer, and each LLM as its interpreter."""

from collections.abc import Sequence

from lfjax.errors import UserError
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm
from lfjax.run.defaults import as_users_own
from lfjax.run.models import models_at_work
from lfjax.studies.editing import ablation
from lfjax.studies.study import Report, Study, named_llms


def run(study: Study, llms: Sequence[str] | None, method: str) -> Report:
    own = study.config.llms()["interpreter"]
    if llms and study.config.llm.budget is not None:
        raise UserError("llm.budget has one pair of prices, and these are several models. Use llm.token_budget.")
    configs = {}
    for name, (model, address) in named_llms(llms, own).items():
        changes = {"interpreter.model": model, "interpreter.base_url": address}
        configs[name] = config = as_users_own(study.config.override(changes if llms else {}))
        open_llm(config.llms()["interpreter"], config.precision, Ledger(config), "interpreter").verify()
    with ablation(study) as base:
        outputs = {}
        for name, config in configs.items():
            refiner = models_at_work(base.folder, config).refiner
            outputs[name] = [trace.output for trace in base.edit(refiner, method, as_corpus=True)]
        return base.report("interpreter", base.figures(outputs), f"{method}.")
