"""`train`: every stage in order, each skipped if its files are there."""

import shutil
from pathlib import Path
from typing import Any

from lfjax.config import Config
from lfjax.config_files import read_templates
from lfjax.data.splits import load_data
from lfjax.devices import keep_compiled_programs
from lfjax.llm.api.addresses import remember_named
from lfjax.pipeline.evaluate import evaluate_run
from lfjax.pipeline.folder import RunFolder
from lfjax.pipeline.stages import Stages, fit_selectors, has_test_rows_to_retry


def train(config: Config, workdir: str | Path) -> dict[str, Any]:
    """Generate, label, train and evaluate in `workdir`, resuming what is there. Returns what results.json holds."""
    config, folder = _as_users_own(config), RunFolder(workdir)
    data = load_data(config.data)
    keep_compiled_programs()
    with folder.locked():
        folder.begin(config, data.fingerprint())
        if not folder.training.exists() or has_test_rows_to_retry(config, folder):
            stages = Stages(config, data, folder)
            stages.announce()
            stages.make_lists()
            if not folder.training.exists():
                stages.fit_reranker()
        shutil.rmtree(folder.checkpoints, ignore_errors=True)
        if not folder.selection.exists():
            fit_selectors(config, folder)
        return evaluate_run(folder, config)


def dry_run(config: Config, workdir: str | Path) -> str:
    """What `train` would do and spend. It sends no text, fetches no weights and writes nothing in `workdir`."""
    config, folder = _as_users_own(config), RunFolder(workdir)
    folder.check_config(config)
    return "\n".join(Stages(config, load_data(config.data), folder).describe(with_prompt=True))


def _as_users_own(config: Config) -> Config:
    config = config.override(read_templates(config.flat()))
    remember_named(config, config.flat())
    return config
