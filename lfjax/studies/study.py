"""What the studies share: their runs, and the report that each ends in."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from lfjax.api.train import left_to_do, trained
from lfjax.config import Config, LLMConfig
from lfjax.data.files import refuse_links, replacing, write_json
from lfjax.data.splits import Data, load_data
from lfjax.errors import UserError
from lfjax.evaluation.assessment import Assessment
from lfjax.evaluation.results import Results
from lfjax.evaluation.stage import EVALUATION, evaluate_run, failed_in_tests
from lfjax.evaluation.table import print_table
from lfjax.run import runner
from lfjax.run.defaults import as_users_own
from lfjax.run.failures import failed_in_training, require_no_failures
from lfjax.run.folder import RunFolder

log = logging.getLogger(__name__)


class Report(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    figures: Any
    """The table's numbers in full, as JSON values."""
    plot: Figure


class Study:
    def __init__(self, folder: Path, configs: dict[str, Config]) -> None:
        self._folder = folder.expanduser()
        self.configs = {name: _with_the_paper_s_reranker(config) for name, config in configs.items()}
        self.config = next(iter(self.configs.values()))
        self.failed = 0
        """Rows for which a call failed, over all its runs."""
        self.usage = self._folder / "usage.jsonl"
        """One ledger, so that a budget covers the whole study."""
        if (self._folder / "config.json").exists():
            raise UserError(f"{folder} holds a run. Give the study a --workdir of its own.")
        refuse_links([self.usage, *self._folder.glob("table.*"), self._folder / "plot.png"])
        self._folder.mkdir(parents=True, exist_ok=True)

    def run_folder(self, name: str) -> RunFolder:
        return RunFolder(self._folder / name, self.usage)

    def check(self, name: str, config: Config, data: Data | None = None) -> None:
        """Print a run's plan and check its models now, for a study that has long work to do before that run."""
        work, stages = left_to_do(as_users_own(config), self.run_folder(name), data or load_data(config.data))
        runner.prepare([*stages, EVALUATION], work)

    def evaluated(self, name: str, config: Config, data: Data | None = None) -> Assessment:
        """Train or resume the run of this name, and evaluate it on its test rows."""
        log.info("Run %s.", name)
        with trained(config, self.run_folder(name), data) as models:
            assessment = evaluate_run(models)
        self.failed += failed_in_training(models.folder) + failed_in_tests(assessment.results)
        return assessment

    def publish(self, report: Report) -> None:
        if self.failed:
            report.notes.append(f"Calls failed for {self.failed:,} rows, which lowers these figures.")
        with replacing(self._folder / "table.md") as file:
            print_table(report.header, report.rows, report.notes, file)
        write_json(self._folder / "table.json", report.figures)
        report.plot.savefig(self._folder / "plot.png", dpi=130)
        print_table(report.header, report.rows, report.notes, sys.stdout)
        log.info("The table and plot are in %s.", self._folder)
        require_no_failures(self.failed)


def metrics_of(results: Results) -> list[str]:
    """The metrics of a run. Quality is on a scale of the run's own, so it counts only where there is nothing else."""
    return list(results["signatures"]) or ["quality"]


def models_note(results: Results) -> str:
    models = "; ".join(f"{part} {name}" for part, name in results["models"].items())
    return "\n".join([f"Models: {models}.", *(f"{name}: {line}" for name, line in results["signatures"].items())])


def named_llms(specs: Sequence[str] | None, default: LLMConfig) -> dict[str, tuple[str, str | None]]:
    """The model and address of each MODEL[@URL]."""
    parts = {spec: spec.partition("@http") for spec in specs or ()}
    named = {spec: (model, f"http{address}" if at else None) for spec, (model, at, address) in parts.items()}
    return named or {default.model: (default.model, default.base_url)}


def with_list_size(config: Config, size: int) -> Config:
    """The config with lists of another size, and a cap on draws in proportion."""
    settings = config.generate
    draws = settings.max_draws and max(size, settings.max_draws * size // settings.candidates)
    return config.override({"generate.candidates": size, "generate.max_draws": draws})


def require_generation(data: Data, sizes: Sequence[int] = (2,)) -> None:
    if any(row.candidates for row in data.rows):
        raise UserError("This study generates its own lists, and these rows already have candidates. Remove them.")
    if min(sizes) < 2:
        raise UserError("A list needs at least 2 candidates.")


def _with_the_paper_s_reranker(config: Config) -> Config:
    """The studies are of a reranker that learns quality, unless the user asks for the other."""
    left_open = config.reranker.learns == config.reranker.layout == "auto"
    return config.override({"reranker.layout": "shared"}) if left_open else config
