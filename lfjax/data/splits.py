"""Training, dev and test rows from a config."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from lfjax.cache import content_key
from lfjax.config import MAX_CANDIDATES, DataConfig
from lfjax.data.columns import COLUMN_SETTINGS
from lfjax.data.labels import with_approved, with_labels
from lfjax.data.public import DATASETS, load_public
from lfjax.data.readers import field_of, read_rows
from lfjax.data.rows import Row, one_line, source_key
from lfjax.data.tfds import load_tfds
from lfjax.errors import UserError, suggest
from lfjax.text import canonical, normalized

SPLITS = ("train", "dev", "test")
FEWEST_TRAINING_SOURCES = 6


@dataclass(frozen=True)
class Data:
    splits: dict[str, list[Row]]
    """Those of SPLITS, and then each further test set as test-NAME."""
    pairs: list[Row]
    """Every training row that has a reference, before `max_train`: the exemplars."""
    held_out: Sequence[Row] = ()
    """Every dev and test row that has a reference, before `max_dev` and `max_test`."""

    @property
    def rows(self) -> list[Row]:
        return [row for split in self.splits.values() for row in split]

    @property
    def has_marks(self) -> bool:
        """Whether every quality that was given is 1 or 0, for right or wrong. On a scale, a 1 may be the worst."""
        return all(candidate.quality in (None, 0, 1) for row in self.rows for candidate in row.candidates)

    def labelled(self, split: str) -> list[Row]:
        return [row for row in self.splits[split] if row.has_quality] if self.has_marks else []

    def fingerprint(self) -> str:
        parts = [*self.splits.values(), self.pairs]
        return content_key([[row.to_json() for row in rows] for rows in parts])


def load_data(config: DataConfig) -> Data:
    """Read and check the rows, carve the missing splits and cut each to its size."""
    files = {split: path for split in SPLITS if (path := getattr(config, split))}
    if config.dataset and files:
        raise UserError("Give data.dataset or files, not both. For your own files, add --config.data.dataset=None.")
    if config.dataset and config.dataset.startswith("tfds:"):
        splits = load_tfds(config.dataset.removeprefix("tfds:"), config)
    elif config.dataset:
        splits = load_public(config.dataset)
        if "train" not in splits:
            raise UserError(f"{config.dataset} has no training rows. Test on it with data.test={config.dataset}:test.")
    elif "train" in files:
        splits = {split: _read(spec, split, config) for split, spec in files.items()}
    else:
        raise UserError("There is no data. Give --config.data.train=FILE, or a config such as --config quickstart.")
    splits |= {split: _read(spec, split, config) for split, spec in config.further_tests.items()}
    for rows in splits.values():
        for row in rows:
            _check(row, config)
    splits = _carve(splits, config)
    known = {split: with_approved(rows) if config.label_column else rows for split, rows in splits.items()}
    pairs = [row.with_candidates([]) for row in known["train"] if row.references]
    sizes = {"train": config.max_train, "dev": config.max_dev, "test": config.max_test}
    sizes |= dict.fromkeys(config.further_tests, config.max_test)
    held_out = [row.with_candidates([]) for split in ("dev", "test") for row in known[split] if row.references]
    sampled = {split: _sample_sources(splits[split], size, config.seed) for split, size in sizes.items()}
    return Data(sampled, pairs, held_out)


def require_enough(data: Data, config: DataConfig) -> None:
    if (count := len({one_line(row.source) for row in [*data.pairs, *data.splits["train"]]})) < FEWEST_TRAINING_SOURCES:
        carved = [config.dev, config.test].count(None)
        raise UserError(f"{count} distinct sources are left to train on, which is too few. {_needed(config, carved)}")


def _needed(config: DataConfig, carved: int) -> str:
    left = ((n, n - carved * max(1, round(config.held_out_share * n))) for n in itertools.count(1))
    total = next(n for n, training in left if training >= FEWEST_TRAINING_SOURCES)
    return f"At least {total} are needed in data.train, and hundreds do better."


def merge_references(rows: list[Row]) -> list[Row]:
    """Rows that differ in their references alone become the first of them, with all the references."""
    merged: dict[str, Row] = {}
    for row in rows:
        key = content_key(source_key(row.source), [candidate.model_dump_json() for candidate in row.candidates])
        if (first := merged.setdefault(key, row)) is not row and row.references:
            references = list(dict.fromkeys([*first.references, *row.references]))[:MAX_CANDIDATES]
            merged[key] = first.model_copy(update={"references": references})
    return list(merged.values())


def _read(spec: str, role: str, config: DataConfig) -> list[Row]:
    """The rows of a path, or of a public set's split, as in amr/bio:test."""
    name, _, split = spec.rpartition(":")
    if name not in DATASETS:
        # The columns are named for the training rows. Other files may be in lfjax's own schema.
        rows = read_rows(spec, config, () if role == "train" else COLUMN_SETTINGS)
        return with_labels(rows, config.label_column, required=role == "train") if config.label_column else list(rows)
    if split not in (splits := load_public(name)):
        raise UserError(f"{name} has no split {split!r}. {suggest(split, splits)}")
    return splits[split]


def _check(row: Row, config: DataConfig) -> None:
    rated = sum(candidate.quality is not None for candidate in row.candidates)
    if 0 < rated < len(row.candidates):
        raise UserError(f"{row.read_at}: only some candidates have a quality. Give it to all of a list or to none.")
    if not row.references and not rated:
        raise UserError(
            f"{row.read_at}: the row has neither a reference nor candidates with a quality. Fill in "
            f"{config.reference_column!r}, or name your column with data.reference_column. For aligned text files, "
            "give their folder."
        )
    if config.candidate_columns and "candidates" not in row.model_fields_set:
        raise UserError(
            f"{row.read_at}: none of data.candidate_columns is here: {', '.join(config.candidate_columns)}."
        )


def _carve(splits: dict[str, list[Row]], config: DataConfig) -> dict[str, list[Row]]:
    missing = [split for split in ("test", "dev") if split not in splits]
    if not missing:
        return splits
    rows = splits["train"]
    groups = _groups(rows, config.group_column)
    # Ordered by content, so that a file's row order does not change its splits.
    names = sorted(set(groups), key=lambda name: content_key(config.seed, name))
    size = max(1, round(config.held_out_share * len(names)))
    if len(names) <= size * len(missing):
        raise UserError(
            f"The training rows have {len(names)} distinct sources or groups: too few to carve "
            f"{' and '.join(missing)} rows from. {_needed(config, len(missing))}"
        )
    split_of = {name: split for place, split in enumerate(missing) for name in names[place * size : (place + 1) * size]}
    carved: dict[str, list[Row]] = defaultdict(list)
    for row, group in zip(rows, groups, strict=True):
        carved[split_of.get(group, "train")].append(row)
    return splits | carved


def _groups(rows: list[Row], column: str | None) -> list[str]:
    """A name for each row, shared by all rows that a source or a value of `column` links."""
    # A source's Unicode forms go under the first of their names, so that data in one form keeps its splits.
    first_form: dict[str, str] = {}
    for source in sorted(one_line(row.source) for row in rows):
        first_form.setdefault(normalized(source), source)
    sources = [first_form[canonical(row.source)] for row in rows]
    if column is None:
        return sources
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(sources)
    first_source: dict[str, str] = {}
    for row, source in zip(rows, sources, strict=True):
        value = field_of(row, column)
        if value in (None, ""):
            raise UserError(f"{row.read_at}: no value for {column!r}, which data.group_column names.")
        linked.merge(source, first_source.setdefault(str(value), source))
    names = {source: name for subset in linked.subsets() for name in [min(subset)] for source in subset}
    return [names[source] for source in sources]


def _sample_sources(rows: list[Row], size: int | None, seed: int) -> list[Row]:
    if size is None:
        return rows
    sources = sorted({one_line(row.source) for row in rows})
    random.Random(seed).shuffle(sources)
    kept = set(sources[:size])
    return [row for row in rows if one_line(row.source) in kept]
