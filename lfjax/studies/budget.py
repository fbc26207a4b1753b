"""Tables 3 and 4: spend one budget of draws on few long training lists, on many short ones, or on variable ones."""

import dataclasses
import random
from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row
from lfjax.data.splits import load_data
from lfjax.errors import UserError
from lfjax.evaluation.table import figure
from lfjax.generate.candidates import list_key, list_requests, most_draws, rows_to_generate
from lfjax.generate.pool import Resources, open_pool
from lfjax.llm.api.ledger import Ledger
from lfjax.llm.backends import open_llm
from lfjax.llm.protocol import LLM
from lfjax.llm.replies import with_cache
from lfjax.rerank.training_lists import merge_repeats
from lfjax.run.defaults import as_users_own
from lfjax.studies import plots
from lfjax.studies.study import Report, Study, metrics_of, models_note, require_generation, with_list_size

_AGAIN = "Every reply is saved, and the same command repeats only the calls that failed."


def run(study: Study, sizes: Sequence[int], variable: int, draws: int | None) -> Report:
    config, seed = as_users_own(study.config), study.config.data.seed
    require_generation(data := load_data(config.data), [*sizes, variable])
    sources, exemplars = sorted(rows_to_generate(data.splits["train"]), key=list_key), Exemplars(data.pairs)
    random.Random(seed).shuffle(sources)
    budget = min(variable, *sizes) * len(sources) if draws is None else draws
    configs = {str(size): with_list_size(config, size) for size in sorted(set(sizes))}
    configs["variable"] = config.override({"generate.candidates": variable, "generate.max_draws": variable})
    if budget < (least := max(most_draws(each.generate) for each in configs.values())):
        raise UserError(f"--draws must be at least {least}, which the longest list may take.")
    study.check("size-variable", configs["variable"], data)
    ledger = Ledger(config, study.usage)
    llm = open_llm(config.llm, config.precision, ledger)
    bought = {name: _buy(sources, budget, llm, exemplars, each) for name, each in configs.items()}
    # Every reranker is chosen and tested on the same lists, of the config's own size.
    resources = Resources(exemplars, ledger, study.run_folder("size-variable").finetuned)
    pool = open_pool(config.override({"generate.generators": ("llm",)}), resources)
    fixed = {split: pool.fill(data.splits[split]) for split in ("dev", "test")}
    del llm, pool
    if config.llm.is_api and (failed := [row for rows in fixed.values() for row in rows if not row.candidates]):
        raise UserError(f"{len(failed)} dev and test rows got no list: {failed[0].failure}. {_AGAIN}")

    figures = {}
    for name, spent in bought.items():
        train = [row for row in data.splits["train"] if list_key(row) in spent]
        results = study.evaluated(
            f"size-{name}", configs[name], dataclasses.replace(data, splits={"train": train} | fixed)
        ).results
        made = merge_repeats(study.run_folder(f"size-{name}").read_lists("train"))
        sizes_made = [len(row.candidates) for row in made if len(row.candidates) > 1]
        counts = {"draws": sum(spent.values()), "lists": len(sizes_made), "candidates": sum(sizes_made)}
        figures[name] = counts | results["methods"]["reranker"]
    figures |= {method: results["methods"][method] for method in (results["baseline"], "oracle")}
    metrics = metrics_of(results)
    return Report(
        ["list size", *counts, *metrics],
        [
            [name, *(str(found.get(count, "")) for count in counts), *(figure(found[m], m) for m in metrics)]
            for name, found in figures.items()
        ],
        [
            f"The reranker's picks, after at most {budget:,} draws for its training lists. Lists of one do not count.",
            f"A variable list is what {variable} draws give. Test lists have up to {config.generate.candidates}.",
            *(f"Size {name} ran out of sources." for name, spent in bought.items() if len(spent) == len(sources)),
            models_note(results),
        ],
        figures,
        plots.dots({metric: {name: found[metric] for name, found in figures.items()} for metric in metrics}),
    )


def _buy(sources: Sequence[Row], budget: int, llm: LLM, exemplars: Exemplars, config: Config) -> dict[str, int]:
    """The draws of each of the first sources, for as long as what is left covers a list at its most expensive."""
    spent: dict[str, int] = {}
    while chunk := sources[len(spent) :][: max(0, budget - sum(spent.values())) // most_draws(config.generate)]:
        requests = with_cache(llm, list_requests(chunk, llm, exemplars, config))
        met = list(llm.sample(requests))
        if failures := [request.failure for request in met if request.failure]:
            raise UserError(f"{len(failures)} lists failed, which would skew the budget: {failures[0]}. {_AGAIN}")
        spent |= {request.name: len(request.results()) for request in met}
    return spent
