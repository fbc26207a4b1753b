"""A run's T5s are trained in the cache, so that runs with the same data share them, and copied to the run."""

import contextlib
import dataclasses
import json
import random
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import filelock

from lfjax import hosts
from lfjax.cache import cache_folder, content_key
from lfjax.config import Precision, Seq2SeqConfig
from lfjax.data.files import publish, replacing
from lfjax.devices import compute_dtype, rounds_in_training
from lfjax.models import t5
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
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

    def trained(self, *, on_every_host: bool = True) -> Path:
        settings = {spec.name: getattr(self.config, spec.name) for spec in dataclasses.fields(Seq2SeqConfig)}
        del settings["pairs_at_once"], settings["recompute"]  # they change no result
        numbers = "rounded" if rounds_in_training(self.precision) else compute_dtype(self.precision).name
        inputs = self.pairs, self.dev, settings | {"max_pairs": None}, self.seed, numbers
        key = content_key(self.origin.fingerprint, *inputs)
        if hosts.index() > 0:  # hosts may not share a cache, so each keeps a copy
            key += f"-host{hosts.index()}"
        (folder := cache_folder() / "tuned" / key).mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            # The first host's lock stands for all: with one each, two runs could each hold a part for ever.
            hosts.on_first(lambda: bool(held.enter_context(filelock.FileLock(folder.with_suffix(".lock")))))
            done = hosts.gather((finished := folder / "training.json").exists())
            if not (all(done) if on_every_host else done[0]):
                history = fine_tune(*self[:5], seed=self.seed, precision=self.precision, folder=folder)
                with replacing(finished) as file:
                    json.dump({"pairs": len(self.pairs), "history": history}, file, indent=2)
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)
        return folder

    def copy_to(self, target: Path) -> None:
        """The folder appears whole."""
        trained, partial = self.trained(on_every_host=False), target.with_name(f".{target.name}.partial")

        def copy() -> None:
            shutil.rmtree(partial, ignore_errors=True)
            shutil.copytree(trained, partial).rename(target)

        publish(target, copy)
