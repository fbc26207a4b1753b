"""Rough costs of LLMs and metrics, for the plan."""

import statistics
import textwrap
from collections.abc import Iterable, Iterator

from lfjax.generate.candidates import list_requests, rows_to_generate
from lfjax.llm.api.addresses import address_of
from lfjax.llm.api.ledger import Usage, describe, estimate_tokens
from lfjax.llm.local import LocalLLM
from lfjax.llm.protocol import LLM
from lfjax.llm.replies import with_cache
from lfjax.models.llama import LlamaConfig
from lfjax.run.workspace import Workspace


def token_flops(llm: LLM) -> int:
    return 2 * LlamaConfig.of(llm.checkpoint).parameters if isinstance(llm, LocalLLM) else 0


def metric_flops(work: Workspace, names: Iterable[str], rows: int) -> float:
    """The parser's are counted with its training."""
    metrics = work.models.pretrained_metrics(names)
    return (
        2 * sum(metric.token_parameters for metric in metrics) * rows * work.sizes.candidates * work.sizes.text_tokens
    )


def spending(work: Workspace, llm: LLM, origin: str) -> Iterator[str]:
    """A real prompt and, for an API, what the lists that are not yet in the cache will take."""
    config, ledger, rows = work.config, work.models.ledger, rows_to_generate(work.data.rows)
    if origin == "llm":
        prompt = llm.sent_prompt(next(list_requests(rows[:1], llm, work.exemplars, config)))
        shown = prompt if isinstance(prompt, str) else "\n".join(f"[{role}] {content}" for role, content in prompt)
        yield "The first prompt:\n" + textwrap.indent(shown, "  | ", lambda line: True)
    if not (settings := config.pool_llms()[origin]).is_api:
        return
    text_tokens = statistics.fmean([estimate_tokens(row.references[0]) for row in work.data.pairs[:1000]] or [30])
    calls = input_tokens = texts = most_calls = 0
    for request in with_cache(llm, list_requests(rows, llm, work.exemplars, config)):
        if missing := len(request.missing()):
            calls += 1
            most_calls += request.max_draws - len(request.replies)
            input_tokens += estimate_tokens(llm.sent_prompt(request))
            texts += missing * request.texts_a_draw
    if config.edits and config.llm.temperature and origin == "llm":  # each list also has a greedy draft
        calls, most_calls, input_tokens, texts = 2 * calls, most_calls + calls, 2 * input_tokens, texts + calls
    usage = Usage(input_tokens, round(texts * text_tokens))
    least = {"requests": calls, **usage._asdict(), "cost": ledger.cost(origin, usage)}
    yield f"To {address_of(settings)}, if one call fills each list: about {describe(least)}."
    yield f"Repeated texts, or a server that gives one draw a call, take more: at most {most_calls:,} requests."
