"""Rows for which an LLM's call failed."""

import logging
from collections.abc import Sequence

from lfjax.config import Config
from lfjax.data.readers import read_rows
from lfjax.data.rows import Row
from lfjax.errors import UserError
from lfjax.generate.pool import WROTE_NOTHING
from lfjax.run.folder import RunFolder

log = logging.getLogger(__name__)

MOST_FAILED_SHARE = 0.01


def call_failed(row: Row, config: Config) -> bool:
    """That a model in process wrote nothing usable is a result: it would only say the same again."""
    return bool(row.failure) and (config.generates_by_api or row.failure not in WROTE_NOTHING)


def failed_rewrites(folder: RunFolder) -> int:
    files = [path for path in map(folder.rewrites, ("train", "dev")) if path.exists()]
    return sum(bool(row.failure) for path in files for row in read_rows(path))


def failed_in_training(folder: RunFolder) -> int:
    config, rows = folder.read_config(), read_rows(folder.failed) if folder.failed.exists() else ()
    return failed_rewrites(folder) + sum(call_failed(r, config) for r in rows if dict(r)["split"] in ("train", "dev"))


def tolerate_failed_edits(failures: Sequence[str | None]) -> None:
    """Given each draft's failure or None: an outage must not go into a run's files for good."""
    if reasons := list(filter(None, failures)):
        log.warning("The interpreter failed on %d drafts, which stay as they are: %s.", len(reasons), reasons[0])
    if len(reasons) > 2 + MOST_FAILED_SHARE * len(failures):
        raise UserError(
            f"{len(reasons)} of the interpreter's calls failed: {reasons[0]}. Every reply is saved, and the same "
            "command repeats only the calls that failed."
        )


def require_no_failures(failed: int) -> None:
    """How a command ends once all its files are written."""
    if failed:
        raise UserError(
            f"The work is finished, but {failed:,} of its rows failed. Each says why in `failure`, in the run's "
            "failed.jsonl, predictions.jsonl or rewrites/. Repeating `train` or `study` redoes only those."
        )
