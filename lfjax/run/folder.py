"""The files of a run, and its lock."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import filelock
import pydantic

from lfjax import hosts
from lfjax.config import ROLES, Config, FaithfulnessConfig, flatten
from lfjax.config_files import read_templates
from lfjax.data.corrections import replaced
from lfjax.data.files import read_json, refuse_links, write_json
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.errors import UserError
from lfjax.faithful.calibration import Calibration
from lfjax.llm.api.addresses import remember_named

T = TypeVar("T")

FORMAT_VERSION = 3
"""Each format has only added fields and files to the one before."""
# What a run did if its config.json lacks one of these fields.
_AS_IT_WAS = {"generate.generators": ("llm",), "generate.shows": "source"}


class RunFolder:
    def __init__(self, path: str | Path, usage: Path | None = None) -> None:
        """Runs that are given the same `usage` file share one budget."""
        self.path = Path(path).expanduser()
        self._lock = self.path / ".lock"
        self.config_file = self.path / "config.json"
        self.exemplars = self.path / "exemplars.jsonl"
        self.held_out = self.path / "held_out.jsonl"
        """The user's dev and test pairs. Nothing that is fitted or evaluated reads them."""
        self.seen_by_base = self.path / "seen_by_base.jsonl"
        """The dev and test sources that the base run was trained on."""
        self.corrections = self.path / "corrections.jsonl"
        self.scale = self.path / "scale.json"
        self.reranker = self.path / "reranker"
        self.checkpoints = self.reranker / "checkpoints"
        self.training = self.reranker / "training.json"
        """Written after the weights, so it marks the reranker as finished."""
        self.selection = self.reranker / "selection.json"
        self.calibration = self.reranker / "calibration.json"
        self.no_evidence = self.reranker / "no_evidence.json"
        """A run that learns faithfulness has one of these two."""
        self.confidence = self.reranker / "confidence.json"
        """Only in a run of format 1 or 2."""
        self.choice = self.reranker / "editing.json"
        self.parser, self.finetuned = self.path / "parser", self.path / "finetuned"
        """Each appears whole."""
        self.failed = self.path / "failed.jsonl"
        self.usage = usage or self.path / "usage.jsonl"
        self.predictions = self.path / "predictions.jsonl"
        self.report = self.path / "report.html"
        self.results = self.path / "results.json"

    def candidates(self, split: str) -> Path:
        return self.path / "candidates" / f"{split}.jsonl"

    def rewrites(self, split: str) -> Path:
        """Lists of a draft, the interpreter's rewrite if it differs, and the reference."""
        return self.path / "rewrites" / f"{split}.jsonl"

    def t5(self, name: str) -> Path:
        """The programmer, or a fine-tuned baseline. It appears whole."""
        return self.path / ("programmer" if name == "programmer" else f"baselines/{name}")

    def read_lists(self, split: str) -> list[Row]:
        return list(read_rows(self.candidates(split)))

    def write_fitted(self, path: Path, fitted: Any) -> None:
        write_json(path, pydantic.TypeAdapter(type(fitted)).dump_python(fitted))

    def read_fitted(self, path: Path, kind: type[T]) -> T:
        try:
            return pydantic.TypeAdapter(kind).validate_python(read_json(path))
        except pydantic.ValidationError:
            raise UserError(f"{path} is damaged. Delete it, and repeat the run's `train` command.") from None

    def read_calibration(self, asked: FaithfulnessConfig) -> Calibration | None:
        if not self.calibration.exists():
            return None
        calibration = self.read_fitted(self.calibration, Calibration)
        scale, shift = calibration.adjustment
        adjustment = asked.scale or scale, shift if asked.shift is None else asked.shift
        return dataclasses.replace(calibration, adjustment=adjustment)

    def read_config(self) -> Config:
        record = self._record()
        fields = {name: value for name, value in record.items() if name not in ("format_version", "data_fingerprint")}
        return Config().override(_AS_IT_WAS | flatten(fields))

    def read_fingerprint(self) -> str:
        return self._record()["data_fingerprint"]

    def write_config(self, config: Config, data_fingerprint: str) -> None:
        header = {"format_version": FORMAT_VERSION, "data_fingerprint": data_fingerprint}
        write_json(self.config_file, header | dataclasses.asdict(config))

    def finished_config(self, overrides: Mapping[str, Any], allowed: tuple[str, ...]) -> Config:
        """The run's config under the user's overrides, which may change only fields with the `allowed` prefixes."""
        stored = self.read_config()
        if not (self.choice if stored.programmer.model else self.selection).exists():
            raise UserError(f"The run in {self.path} has not finished. Repeat its `train` command to resume it.")
        # A hub name or folder with no address beside it runs in process, whatever server the run used.
        named = {role: str(overrides.get(f"{role}.model", "openai:")) for role in ("llm", *ROLES)}
        in_process = {f"{role}.base_url": None for role, model in named.items() if not model.startswith("openai:")}
        config = stored.override_only(in_process | read_templates(overrides), allowed)
        remember_named(config, overrides)
        return config

    def read_exemplars(self) -> list[Row]:
        return _rows_if_any(self.exemplars)

    def read_trained_on(self) -> list[Row]:
        """The rows that its models have learnt from, in this run or in its base."""
        return [*self.read_exemplars(), *self.read_lists("train"), *_rows_if_any(self.seen_by_base)]

    def read_corrections(self) -> list[Row]:
        return _rows_if_any(self.corrections)

    def read_all_pairs(self) -> list[Row]:
        """Every pair that the run was given. A correction replaces the other texts of its source."""
        return replaced([*self.read_exemplars(), *_rows_if_any(self.held_out)], self.read_corrections())

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. Within this, several hosts work together, and the first of them writes."""
        with hosts.together(), contextlib.ExitStack() as held:
            hosts.on_first(lambda: self._take_lock(held))
            yield

    def _take_lock(self, held: contextlib.ExitStack) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        written = [path for path in vars(self).values() if path != self.path]
        inner = ("candidates", "candidates/*", "rewrites", "rewrites/*", "reranker/**/*", "baselines", "*.jsonl")
        refuse_links([*written, *(path for pattern in inner for path in self.path.glob(pattern))])
        try:
            held.enter_context(filelock.FileLock(self._lock, timeout=0).acquire())
        except filelock.Timeout:
            raise UserError(f"Another command is working in {self.path}. Wait, or give another --workdir.") from None

    def _record(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            raise UserError(f"{self.path} is not a run: it has no config.json. Name the folder that `train` wrote.")
        record = read_json(self.config_file)
        if not isinstance(record, dict) or "format_version" not in record:
            raise UserError(f"{self.config_file} is not an lfjax run's. Name another folder.")
        if record["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise UserError(f"{self.path} has run format {record['format_version']}. Upgrade lfjax to open it.")
        return record


def _rows_if_any(path: Path) -> list[Row]:
    return list(read_rows(path)) if path.exists() else []
