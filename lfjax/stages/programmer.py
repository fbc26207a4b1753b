"""Train the programmer, and the fine-tuned baselines."""

import dataclasses
import math
from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.readers import read_rows
from lfjax.errors import UserError
from lfjax.models import t5
from lfjax.models.checkpoint import Checkpoint
from lfjax.refine.drafts import drafts_of, mutated_drafts
from lfjax.refine.programmer import INDEXED, action_pairs, correction_pairs, generation_pairs, shown_source, style_of
from lfjax.run.folder import RunFolder
from lfjax.run.stage import Plan
from lfjax.run.workspace import Workspace
from lfjax.seq2seq.train import TextPair
from lfjax.stages.tuning import DEV_PAIRS, Tuning, find_t5, sample_pairs

_MOST_MUTANTS = 8000
_TASKS = 2  # to write actions, and to carry them out


def untrained(work: Workspace) -> list[str]:
    return [name for name in work.config.editing_t5s if not work.folder.t5(name).exists()]


def plan(work: Workspace) -> Plan:
    settings, sizes, names, origin = work.config.programmer, work.sizes, untrained(work), _origin(work.config)
    drafts = work.count_sources("train") * (sizes.candidates + 1 if settings.learns_from == "lists" else 1)
    if work.config.repairs:
        drafts = _TASKS * (drafts + min(2 * len(work.data.pairs), _MOST_MUTANTS))
    passes = min(drafts * settings.epochs, settings.max_passes or math.inf) * len(names)
    reading, writing = t5.architecture(origin).token_parameters
    return Plan(
        [f"Train {origin.name} as: {', '.join(names)}."],
        6 * (reading * (sizes.source_tokens + sizes.text_tokens) + writing * 2 * sizes.text_tokens) * passes,
    )


def check(work: Workspace) -> None:
    _origin(work.config).verify(t5.load_t5)


def build(work: Workspace) -> None:
    for name in untrained(work):
        editing_tuning(name, work.folder, work.config).copy_to(work.folder.t5(name))


def editing_tuning(name: str, folder: RunFolder, config: Config) -> Tuning:
    settings, seed = config.programmer, config.data.seed
    pairs = sample_pairs(_pairs(name, "train", folder, config), None, seed)
    count, epochs = settings.bounded(len(pairs))
    pairs, settings = pairs[:count], dataclasses.replace(settings, epochs=epochs)
    dev = sample_pairs(_pairs(name, "dev", folder, config), min(DEV_PAIRS, 1 + len(pairs) // 4), seed)
    if not (pairs and dev):
        raise UserError("The programmer needs drafts with references among both the training and the dev rows.")
    title = "the programmer" if name == "programmer" else f"the {name} baseline"
    origin = _origin(config)
    # The generator already knows how these sources are said.
    has_generator = folder.finetuned.exists() and config.programmer.model == config.finetuned.model
    if name == "programmer" and config.repairs and has_generator:
        origin = find_t5(str(folder.finetuned), "programmer.model")
    return Tuning(title, origin, pairs, dev, settings, config.seed, config.precision)


def _origin(config: Config) -> Checkpoint:
    return find_t5(config.programmer.model or "", "programmer.model")


def _pairs(name: str, split: str, folder: RunFolder, config: Config) -> Sequence[TextPair]:
    settings, rows = config.programmer, folder.read_lists(split)
    references = folder.read_exemplars() if split == "train" else rows
    if name == "finetuned":
        return generation_pairs([r.model_copy(update={"source": shown_source(r.source, config)}) for r in references])
    from_lists = name == "programmer" and settings.learns_from == "lists"
    if from_lists:
        rows = rows + [row.with_candidates(row.candidates[:-1]) for row in read_rows(folder.rewrites(split))]
    drafts = drafts_of(rows, every_candidate=from_lists)
    if repairs := name == "programmer" and config.repairs:
        drafts += mutated_drafts(references, _MOST_MUTANTS, config.data.language, config.data.seed)
    drafts = [draft._replace(source=shown_source(draft.source, config)) for draft in drafts]
    style = INDEXED if name == "algo_refine" else style_of(settings)
    if name == "self_correct":
        return correction_pairs(drafts, style)
    # A programmer that repairs also learns to carry out its own actions.
    edits = correction_pairs(drafts, style) if repairs else []
    return action_pairs(drafts, style, settings.no_action_share, config.data.seed) + edits
