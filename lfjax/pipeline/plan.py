"""Before the first long stage: say what will run, and roughly how long it will take here."""

import functools
import statistics
import textwrap
from collections.abc import Iterator, Sequence

import jax

from lfjax.config import Config
from lfjax.data.neighbours import Pairs
from lfjax.data.rows import Row
from lfjax.data.splits import Data
from lfjax.devices import matmul_flops
from lfjax.generate.candidates import list_requests, sources_without_candidates
from lfjax.llm.api.addresses import address_of
from lfjax.llm.api.ledger import Ledger, Usage, describe, estimate_tokens
from lfjax.llm.local import LocalLLM
from lfjax.llm.protocol import LLM
from lfjax.llm.replies import with_cache
from lfjax.models import t5
from lfjax.models.bert import BertConfig
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.llama import LlamaConfig
from lfjax.pipeline.parser import ParserTraining

_SHARE_OF_PEAK = 0.6
_DAY = 86_400


def plan(
    config: Config, data: Data, llm: LLM | None, encoder: Checkpoint, parser: ParserTraining | None, measured: int
) -> Iterator[str]:
    """The stages, and their time on this machine. `measured` sums the metrics' `token_parameters` over their rows."""
    rows = data.rows
    source_tokens, text_tokens = _mean_tokens(rows, encoder)
    candidates = statistics.fmean(len(row.candidates) or config.generate.candidates for row in rows)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in data.splits.items())
    yield f"Rows: {sizes}. Devices: {jax.local_device_count()} x {jax.local_devices()[0].device_kind}."

    flops, lists = 2 * measured * candidates * text_tokens, len(sources_without_candidates(rows))
    if parser:
        yield f"Train {parser.whole.origin.name} as the parser: {len(parser.whole.pairs):,} pairs, {config.parser.epochs} epochs."
        reading, writing = t5.architecture(parser.whole.origin).token_parameters
        passes = 3 * len(parser.whole.pairs) * config.parser.epochs * config.parser.folds + candidates * len(rows)
        flops += 2 * (reading * text_tokens + writing * source_tokens) * passes
    if llm:
        yield f"Generate {lists:,} lists of up to {config.generate.candidates} with {config.llm.model}."
    if isinstance(llm, LocalLLM):
        tokens = (config.generate.exemplars + 1) * (source_tokens + text_tokens + 6) + candidates * text_tokens
        flops += 2 * LlamaConfig.of(llm.checkpoint).parameters * tokens * lists

    settings, architecture = config.reranker, BertConfig.of(encoder)
    list_tokens = (candidates if settings.layout == "joint" else 1) * source_tokens + candidates * (text_tokens + 2)
    training = len({row.source for row in data.splits["train"]}) * (1 + settings.neighbour_lists)
    scored = len({row.source for split in ("dev", "test") for row in data.splits[split]})
    whole_layers = min(max(settings.trainable_layers - 1, 0), architecture.layers - 1)
    # A step's update moves every weight, which costs about what 100 tokens do.
    step_tokens = 3 * (whole_layers * list_tokens + candidates) + 100 / settings.lists_per_step
    layer_tokens = (training + scored) * list_tokens * architecture.layers + training * settings.epochs * step_tokens
    flops += 2 * architecture.layer_parameters * layer_tokens
    yield f"Train {encoder.name} ({settings.layout}) for up to {settings.epochs} epochs, then evaluate."

    seconds = flops / (_SHARE_OF_PEAK * matmul_flops(config.precision))
    if seconds < _DAY:
        yield f"With an empty cache, this machine's part takes very roughly {1 + seconds // 60:.0f} min."
    else:
        yield (
            f"This machine would need about {seconds / _DAY:.0f} days. Use an accelerator, or the config's :small "
            "form, as in --config configs/cfq.py:small."
        )


def spending(config: Config, data: Data, llm: LLM, pairs: Pairs, ledger: Ledger) -> Iterator[str]:
    """A real prompt and, for an API, what the lists that are not yet in the cache will take."""
    sources = sources_without_candidates(data.rows)
    requests = functools.partial(list_requests, llm=llm, pairs=pairs, config=config.generate, seed=config.data.seed)
    prompt = next(requests(sources[:1])).prompt
    shown = prompt if isinstance(prompt, str) else "\n".join(f"[{role}] {content}" for role, content in prompt)
    yield "The first prompt:\n" + textwrap.indent(shown, "  | ", lambda line: True)
    if not config.llm.is_api:
        return
    text_tokens = statistics.fmean([estimate_tokens(row.references[0]) for row in data.pairs[:1000]] or [30])
    calls = input_tokens = texts = most_calls = 0
    for request in with_cache(llm, requests(sources)):
        if missing := len(request.missing()):
            calls += 1
            most_calls += request.max_draws - len(request.replies)
            input_tokens += estimate_tokens(request.prompt)
            texts += missing * request.texts_a_draw
    usage = Usage(input_tokens, round(texts * text_tokens))
    least = {"requests": calls, **usage._asdict(), "cost": ledger.cost("llm", usage)}
    yield f"To {address_of(config.llm)}, if one call fills each list: about {describe(least)}."
    yield f"Repeated texts, or a server that gives one draw a call, take more: at most {most_calls:,} requests."
    if ledger.totals()["requests"]:
        yield f"This run has spent: {ledger.summary()}."


def _mean_tokens(rows: Sequence[Row], checkpoint: Checkpoint) -> tuple[float, float]:
    sample = rows[:: max(1, len(rows) // 200)]
    sides = [row.source for row in sample], [(row.texts or row.references)[0] for row in sample]
    source, text = (statistics.fmean(map(len, checkpoint.tokenizer.encode_batch_fast(side))) for side in sides)
    return source, text
