"""What a stage is given: the settings, the rows, the folder, and the models that earlier stages have written there."""

import functools
import statistics
from typing import NamedTuple

from lfjax.config import Config
from lfjax.data.exemplars import Exemplars
from lfjax.data.rows import Row, admitted
from lfjax.data.splits import Data, merge_references
from lfjax.generate.pool import Resources
from lfjax.models import bert
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.run.folder import RunFolder
from lfjax.run.models import models_at_work
from lfjax.text import canonical


class Sizes(NamedTuple):
    """Means, for the plan."""

    source_tokens: float
    text_tokens: float
    candidates: float


class Workspace:
    def __init__(self, config: Config, given: Data, folder: RunFolder) -> None:
        self.config, self.given, self.folder = config, given, folder
        self.models = models_at_work(folder, config)

    @functools.cached_property
    def data(self) -> Data:
        """The given rows, with the user's own fields out of the way, and their repeated training sources merged."""
        editing = bool(self.config.programmer.model)
        splits = {split: [admitted(row, editing=editing) for row in rows] for split, rows in self.given.splits.items()}
        if not self.config.data.dataset:
            splits["train"] = merge_references(splits["train"])
        return Data(splits, self.given.pairs)

    @functools.cached_property
    def base(self) -> RunFolder | None:
        if not self.config.base:
            return None
        base = RunFolder(self.config.base)
        base.finished_config({}, ())
        return base

    @functools.cached_property
    def base_pairs(self) -> list[Row]:
        """The base run's, but for any whose source this run has pairs of its own for, or is judged on."""
        own = {canonical(row.source) for row in [*self.given.pairs, *self.given.rows, *self.given.held_out]}
        return [row for row in (self.base.read_all_pairs() if self.base else []) if canonical(row.source) not in own]

    @functools.cached_property
    def seen_by_base(self) -> list[Row]:
        learnt = {canonical(row.source) for row in (self.base.read_trained_on() if self.base else [])}
        judged_on = {row.source for split, rows in self.given.splits.items() if split != "train" for row in rows}
        return [Row(source=source) for source in sorted(judged_on) if canonical(source) in learnt]

    @functools.cached_property
    def exemplars(self) -> Exemplars:
        if self.config.base and self.folder.candidates("train").exists():  # the base may be gone
            return self.models.exemplars
        return Exemplars([*self.given.pairs, *self.base_pairs])

    @property
    def resources(self) -> Resources:
        return Resources(self.exemplars, self.models.ledger, self.folder.finetuned)

    @functools.cached_property
    def encoder(self) -> Checkpoint:
        name = str(self.folder.reranker) if self.folder.training.exists() else self.config.reranker.model
        return find_checkpoint(name, "reranker.model", bert.MODEL_TYPES)

    @functools.cached_property
    def sizes(self) -> Sizes:
        rows = self.data.rows
        sample = rows[:: max(1, len(rows) // 200)]
        sides = [row.source for row in sample], [(row.texts or row.references)[0] for row in sample]
        source, text = (statistics.fmean(map(len, self.encoder.tokenizer.encode_batch_fast(side))) for side in sides)
        candidates = statistics.fmean(len(row.candidates) or self.config.generate.candidates for row in rows)
        return Sizes(source, text, candidates)

    def count_sources(self, split: str) -> int:
        return len({row.source for row in self.data.splits[split]})
