"""Table 5: each LLM's candidates, picked by the trained reranker and by each LLM."""

import itertools
from collections.abc import Sequence

from lfjax.cache import content_key
from lfjax.data.splits import load_data
from lfjax.pipeline.table import figure
from lfjax.studies import plots
from lfjax.studies.study import Report, Study, metrics_of, require_generation


def run(study: Study, llms: Sequence[str] | None) -> Report:
    config = study.config
    named = dict(map(_parse, llms)) if llms else {config.llm.model: (config.llm.model, config.llm.base_url)}
    prices = {f"judge.{name}": getattr(config.llm, name) for name in ("input_price", "output_price")}
    configs = {
        (generator, judge): config.override(
            dict(zip(("llm.model", "llm.base_url"), named[generator], strict=True))
            | dict(zip(("judge.model", "judge.base_url"), named[judge], strict=True))
            | prices
        )
        for generator, judge in itertools.product(named, repeat=2)
    }
    require_generation(data := load_data(config.data))

    figures = {}
    for (generator, judge), each in configs.items():
        results = study.evaluated(f"generator-{content_key(named[generator])[:8]}", each, data).results
        for method, title in (results["baseline"],) * 2, ("reranker", config.reranker.model):
            figures[generator, title] = results["methods"][method]
        counts = {name: results["judge"][name] for name in ("unmatched", "failed")}
        figures[generator, judge] = results["methods"]["llm"] | counts
    metrics = metrics_of(results)
    return Report(
        ["generator", "picked by", *metrics, *counts],
        [
            [*names, *(figure(found[m], m) for m in metrics), *(str(found.get(count, "")) for count in counts)]
            for names, found in figures.items()
        ],
        [f"{results['rows']['test']:,} test rows. An answer that matches no candidate, or fails, is a random pick."],
        [{"generator": generator, "picked_by": by} | found for (generator, by), found in figures.items()],
        plots.dots({m: {"\n".join(names): found[m] for names, found in figures.items()} for m in metrics}),
    )


def _parse(spec: str) -> tuple[str, tuple[str, str | None]]:
    model, at, address = spec.partition("@http")
    return spec, (model, f"http{address}" if at else None)
