"""Train the T5 that writes a text from a source's plain form."""

from collections.abc import Sequence
from dataclasses import replace

from lfjax.config import Config
from lfjax.data.rows import Row, one_line
from lfjax.errors import UserError
from lfjax.generate.from_t5 import generator_input
from lfjax.models import t5
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.seq2seq.train import TextPair
from lfjax.stages.tuning import DEV_PAIRS, Tuning, find_t5, sample_pairs


def pending(work: Workspace) -> bool:
    return "finetuned" in work.config.generate.generators and not work.folder.finetuned.exists()


def plan(work: Workspace) -> Plan:
    settings, sizes, origin = work.config.finetuned, work.sizes, find_t5(work.config.finetuned.model, "finetuned.model")
    if not (work.data.pairs and any(row.references for row in work.data.splits["dev"])):
        raise UserError("The fine-tuned T5 needs references in the training rows and in the dev rows.")
    pairs, epochs = settings.bounded(sum(len(row.references) for row in work.data.pairs))
    reading, writing = t5.architecture(origin).token_parameters
    return Plan(
        [f"Train {origin.name} as a generator: {pairs:,} pairs, {epochs} epochs."],
        6 * (reading * sizes.source_tokens + writing * sizes.text_tokens) * pairs * epochs,
    )


def check(work: Workspace) -> None:
    find_t5(work.config.finetuned.model, "finetuned.model").verify(t5.load_t5)


def build(work: Workspace) -> None:
    config, data = work.config, work.data
    pairs, dev = _pairs(data.pairs, None, config), _pairs(data.splits["dev"], DEV_PAIRS, config)
    count, epochs = config.finetuned.bounded(len(pairs))
    origin, settings = find_t5(config.finetuned.model, "finetuned.model"), replace(config.finetuned, epochs=epochs)
    tuning = Tuning("the T5 generator", origin, pairs[:count], dev, settings, config.data.seed, config.precision)
    tuning.copy_to(work.folder.finetuned)


def _pairs(rows: Sequence[Row], most: int | None, config: Config) -> list[TextPair]:
    pairs = sample_pairs(((row.source, one_line(t)) for row in rows for t in row.references), most, config.data.seed)
    return [(generator_input(source, config), text) for source, text in pairs]
