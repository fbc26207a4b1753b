"""`train`: every stage in order, each skipped if its files are there."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax

from lfjax import hosts
from lfjax.config import Config
from lfjax.data.splits import Data, load_data
from lfjax.errors import UserError
from lfjax.evaluation.results import Results
from lfjax.evaluation.stage import EVALUATION, evaluate_run
from lfjax.run import resume, runner
from lfjax.run.defaults import as_users_own, with_auto_resolved
from lfjax.run.folder import RunFolder
from lfjax.run.models import RunModels
from lfjax.run.stage import Stage
from lfjax.run.workspace import Workspace
from lfjax.stages.table import STAGES


def train(config: Config, workdir: str | Path) -> Results:
    """Generate, label, train and evaluate in `workdir`, resuming what is there. Returns what results.json holds."""
    with trained(config, RunFolder(workdir)) as models:
        return evaluate_run(models).results


@contextlib.contextmanager
def trained(config: Config, folder: RunFolder, data: Data | None = None) -> Iterator[RunModels]:
    """Finish every stage but evaluation, and hold the folder's lock. `data` takes the place of the config's."""
    config = as_users_own(config)
    data = data or load_data(config.data)
    if jax.process_count() > 1 and hosts.joined_as() is None:
        raise UserError("This is one host of a TPU pod. Run the command on all of them, with --hosts auto.")
    with folder.locked():
        work, stages = left_to_do(config, folder, data)
        resume.begin(STAGES, folder, work.config, data)
        if stages:
            runner.prepare([*stages, EVALUATION], work)
        for stage in stages:
            stage.build(work)
        yield work.models


def dry_run(config: Config, workdir: str | Path) -> str:
    """What `train` would do and spend. It sends no text, fetches no weights and writes nothing in `workdir`."""
    work, stages = left_to_do(as_users_own(config), RunFolder(workdir), load_data(config.data))
    return "\n".join(runner.describe([*stages, EVALUATION], work))


def left_to_do(config: Config, folder: RunFolder, data: Data) -> tuple[Workspace, list[Stage]]:
    config = with_auto_resolved(config, data, folder)
    resume.require_same_settings(STAGES, folder, config)
    work = Workspace(config, data, folder)
    return work, [stage for stage in STAGES if stage.applies(config) and stage.pending(work)]
