"""A run's T5s are trained in the cache, so that runs with the same data share them, and copied to the run."""

import dataclasses
import random
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import filelock

from lfjax.cache import cache_folder, content_key
from lfjax.config import Precision, Seq2SeqConfig
from lfjax.devices import compute_dtype
from lfjax.models import t5
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.pipeline.folder import write_json
from lfjax.seq2seq.train import TextPair, fine_tune

DEV_PAIRS = 200


def find_t5(name: str, field: str) -> Checkpoint:
    t5.architecture(checkpoint := find_checkpoint(name, field, t5.MODEL_TYPES))
    return checkpoint


def sample_pairs(pairs: Iterable[TextPair], most: int | None, seed: int) -> list[TextPair]:
    distinct = sorted(set(pairs))
    random.Random(seed).shuffle(distinct)
    return distinct[:most]


class Tuning(NamedTuple):
    name: str
    origin: Checkpoint
    pairs: list[TextPair]
    dev: list[TextPair]
    config: Seq2SeqConfig
    seed: int
    precision: Precision

    def trained(self) -> Path:
        settings = {spec.name: getattr(self.config, spec.name) for spec in dataclasses.fields(Seq2SeqConfig)}
        inputs = self.pairs, self.dev, settings | {"max_pairs": None}, self.seed, compute_dtype(self.precision).name
        folder = cache_folder() / "tuned" / content_key(self.origin.fingerprint, *inputs)
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            if not (finished := folder / "training.json").exists():
                history = fine_tune(*self[:5], seed=self.seed, precision=self.precision, folder=folder)
                write_json(finished, {"pairs": len(self.pairs), "history": history})
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)
        return folder

    def copy_to(self, target: Path) -> None:
        """The folder appears whole."""
        partial = target.with_name(f".{target.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(self.trained(), partial).rename(target)
