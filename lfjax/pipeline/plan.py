"""Before the first long stage: say what will run, and roughly how long it will take here."""

import logging
import statistics
from collections.abc import Sequence

import jax

from lfjax.config import Config
from lfjax.data.rows import Row
from lfjax.data.splits import Data
from lfjax.devices import matmul_flops
from lfjax.generate.candidates import sources_without_candidates
from lfjax.models.bert import BertConfig
from lfjax.models.checkpoint import Checkpoint
from lfjax.models.llama import LlamaConfig

log = logging.getLogger(__name__)

_SHARE_OF_PEAK = 0.6
_DAY = 86_400


def print_plan(config: Config, data: Data, llm: Checkpoint | None, encoder: Checkpoint) -> None:
    rows = [row for split in data.splits.values() for row in split]
    source_tokens, text_tokens = _mean_tokens(rows, encoder)
    candidates = statistics.fmean(len(row.candidates) or config.generate.candidates for row in rows)
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in data.splits.items())
    log.info("Rows: %s. Devices: %d x %s.", sizes, jax.local_device_count(), jax.local_devices()[0].device_kind)

    flops = 0.0
    if llm:
        lists = len(sources_without_candidates(rows))
        tokens = (config.generate.exemplars + 1) * (source_tokens + text_tokens + 6) + candidates * text_tokens
        flops += 2 * LlamaConfig.of(llm).parameters * tokens * lists
        log.info("Generate %s lists of up to %d with %s.", f"{lists:,}", config.generate.candidates, llm.name)

    settings, architecture = config.reranker, BertConfig.of(encoder)
    list_tokens = (candidates if settings.layout == "joint" else 1) * source_tokens + candidates * (text_tokens + 2)
    training = len({row.source for row in data.splits["train"]}) * (1 + settings.neighbour_lists)
    scored = len({row.source for split in ("dev", "test") for row in data.splits[split]})
    whole_layers = min(max(settings.trainable_layers - 1, 0), architecture.layers - 1)
    # A step's update moves every weight, which costs about what 100 tokens do.
    step_tokens = 3 * (whole_layers * list_tokens + candidates) + 100 / settings.lists_per_step
    layer_tokens = (training + scored) * list_tokens * architecture.layers + training * settings.epochs * step_tokens
    flops += 2 * architecture.layer_parameters * layer_tokens
    log.info("Train %s (%s) for up to %d epochs, then evaluate.", encoder.name, settings.layout, settings.epochs)

    seconds = flops / (_SHARE_OF_PEAK * matmul_flops(config.precision))
    if seconds < _DAY:
        log.info("With an empty cache that takes very roughly %d min here.", 1 + seconds // 60)
    else:
        log.warning(
            "This machine would need about %.0f days. Use an accelerator, or the config's :small form, "
            "as in --config configs/cfq.py:small.",
            seconds / _DAY,
        )


def _mean_tokens(rows: Sequence[Row], checkpoint: Checkpoint) -> tuple[float, float]:
    sample = rows[:: max(1, len(rows) // 200)]
    sides = [row.source for row in sample], [(row.texts or row.references)[0] for row in sample]
    source, text = (statistics.fmean(map(len, checkpoint.tokenizer.encode_batch_fast(side))) for side in sides)
    return source, text
