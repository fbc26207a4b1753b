"""What the programmer and the fine-tuned baselines train on, from the run's files."""

import dataclasses
from collections.abc import Iterable, Sequence

from lfjax.config import TRAINED_BASELINES, Config
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row, one_line
from lfjax.errors import UserError
from lfjax.models.checkpoint import Checkpoint
from lfjax.pipeline.folder import RunFolder
from lfjax.pipeline.tuning import DEV_PAIRS, Tuning, sample_pairs
from lfjax.refine.programmer import INDEXED, action_pairs, correction_pairs, generation_pairs, style_of
from lfjax.refine.rounds import Draft
from lfjax.seq2seq.train import TextPair


def writer_names(config: Config) -> list[str]:
    """The T5s that the run needs for editing."""
    baselines = [name for name in TRAINED_BASELINES if name in config.evaluate.baselines]
    return ["programmer", *baselines] if config.programmer.model else []


def drafts_of(rows: Iterable[Row], *, every_candidate: bool = False) -> list[Draft]:
    """The distinct drafts that have references, each with all those of its source."""
    texts: dict[str, dict[str, None]] = {}
    references: dict[str, set[str]] = {}
    for row in rows:
        source = one_line(row.source)
        own = [row.first_draft, *row.texts * every_candidate]
        texts.setdefault(source, {}).update(dict.fromkeys(map(one_line, own)))
        references.setdefault(source, set()).update(row.references)
    return [Draft(s, text, sorted(references[s])) for s in texts if references[s] for text in texts[s] if text]


def writer_tuning(name: str, origin: Checkpoint, folder: RunFolder, config: Config) -> Tuning:
    settings, seed = config.programmer, config.data.seed
    most = min(filter(None, (settings.max_pairs, settings.max_passes)), default=None)
    pairs = sample_pairs(_pairs(name, "train", folder, config), most, seed)
    dev = sample_pairs(_pairs(name, "dev", folder, config), min(DEV_PAIRS, 1 + len(pairs) // 4), seed)
    if not (pairs and dev):
        raise UserError("The programmer needs drafts with references among both the training and the dev rows.")
    if settings.max_passes:
        settings = dataclasses.replace(settings, epochs=min(settings.epochs, round(settings.max_passes / len(pairs))))
    title = "the programmer" if name == "programmer" else f"the {name} baseline"
    return Tuning(title, origin, pairs, dev, settings, config.seed, config.precision)


def _pairs(name: str, split: str, folder: RunFolder, config: Config) -> Sequence[TextPair]:
    settings, rows = config.programmer, list(read_rows(folder.candidates(split)))
    if name == "finetuned":
        return generation_pairs(folder.read_exemplars() if split == "train" else rows)
    if name == "self_correct":
        return correction_pairs(drafts_of(rows), style_of(settings))
    from_lists = name == "programmer" and settings.learns_from == "lists"
    if from_lists:
        rows += [row.with_candidates(row.candidates[:-1]) for row in read_rows(folder.rewrites(split))]
    style = INDEXED if name == "algo_refine" else style_of(settings)
    return action_pairs(drafts_of(rows, every_candidate=from_lists), style, settings.no_action_share, config.data.seed)
