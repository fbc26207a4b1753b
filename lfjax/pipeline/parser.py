"""The run's parser. It is trained in the cache, so that runs with the same data share it, and copied to the run."""

import dataclasses
import logging
import random
import shutil
from collections.abc import Sequence
from pathlib import Path

import filelock

from lfjax.cache import cache_folder, content_key
from lfjax.config import Config
from lfjax.data.rows import Row, one_line
from lfjax.data.splits import Data
from lfjax.devices import compute_dtype
from lfjax.errors import UserError
from lfjax.metrics.parser import ParserProbability, fold_of
from lfjax.models import t5
from lfjax.models.checkpoint import Checkpoint, find_checkpoint
from lfjax.pipeline.folder import RunFolder, write_json
from lfjax.seq2seq.model import Seq2Seq
from lfjax.seq2seq.train import TextPair, fine_tune

log = logging.getLogger(__name__)

_DEV_PAIRS = 200


def parser_metric(folders: Sequence[Path], config: Config) -> ParserProbability:
    checkpoints = [Checkpoint("the parser", folder, "parser.model", local=True) for folder in folders]
    parsers = [Seq2Seq(checkpoint, config.parser.max_tokens, config.precision) for checkpoint in checkpoints]
    return ParserProbability(parsers, config.parser.model)


def parser_of(folder: RunFolder, config: Config) -> ParserProbability | None:
    return parser_metric([folder.parser], config) if folder.parser.exists() else None


class ParserTraining:
    """Making one finds the model and checks the pairs."""

    def __init__(self, config: Config, data: Data) -> None:
        self._config = config
        self.origin = find_checkpoint(config.parser.model, "parser.model", t5.MODEL_TYPES)
        t5.architecture(self.origin)
        self.pairs = _pairs(data.pairs, config.parser.max_pairs, config.data.seed)
        self._dev = _pairs(data.splits["dev"], _DEV_PAIRS, config.data.seed)
        folds = config.parser.folds
        self._parts = [[p for p in self.pairs if fold_of(p[1], folds) != fold] for fold in range(folds * (folds > 1))]
        if not (self.pairs and self._dev and all(self._parts)):
            raise UserError("The parser needs references in the dev rows, and in the training rows of every fold.")

    def verify(self) -> None:
        self.origin.verify()

    def train(self) -> Path:
        return self._trained("the parser", self.pairs)

    def copy_to(self, target: Path) -> None:
        partial = target.with_name(f".{target.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(self.train(), partial).rename(target)

    def cross_fitted(self) -> ParserProbability:
        folders = [self._trained(f"the parser of fold {fold}", pairs) for fold, pairs in enumerate(self._parts, 1)]
        return parser_metric(folders, self._config)

    def _trained(self, name: str, pairs: list[TextPair]) -> Path:
        config, seed, precision = self._config.parser, self._config.data.seed, self._config.precision
        settings = dataclasses.asdict(dataclasses.replace(config, model="", enabled=False, folds=1, max_pairs=None))
        key = content_key(self.origin.fingerprint, pairs, self._dev, settings, seed, compute_dtype(precision).name)
        folder = cache_folder() / "parsers" / key
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            if not (finished := folder / "training.json").exists():
                history = fine_tune(
                    name, self.origin, pairs, self._dev, config, seed=seed, precision=precision, folder=folder
                )
                write_json(finished, {"pairs": len(pairs), "history": history})
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)
        return folder


def _pairs(rows: Sequence[Row], most: int | None, seed: int) -> list[TextPair]:
    pairs = sorted({(one_line(text), one_line(row.source)) for row in rows for text in row.references})
    random.Random(seed).shuffle(pairs)
    return pairs[:most]
