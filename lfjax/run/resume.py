"""The rule for resuming: nothing may change that the files already there depend on."""

from collections.abc import Sequence

from lfjax import hosts
from lfjax.cache import content_key
from lfjax.config import Config, is_function
from lfjax.data.splits import Data
from lfjax.errors import UserError
from lfjax.metrics.custom import Custom
from lfjax.run.folder import RunFolder
from lfjax.run.stage import Stage

HARMLESS = (
    # They say where the rows come from. The rows themselves are compared, so their files may move.
    *(f"data.{name}" for name in ("train", "dev", "test", "more_tests", "dataset", "held_out_share", "max_")),
    *(f"data.{name}" for name in ("source_column", "reference_column", "candidate_columns")),
    *("data.label_column", "data.group_column"),
    # They change how the work is done or paid for, and not its result.
    *(f"llm.{name}" for name in ("concurrency", "retries", "timeout", "budget", "token_budget", "batch")),
    *(f"{llm}.{side}_price" for llm in ("llm", "interpreter") for side in ("input", "output")),
    *(f"{t5}.{name}" for t5 in ("parser", "finetuned", "programmer") for name in ("pairs_at_once", "recompute")),
    *("generate.prices", "reranker.memory_gb", "reranker.cache_gb"),
    # Only evaluation, `predict` and `check` read them, and those start afresh each time.
    *("evaluate.", "judge.", "refine.corpus_stop", "refine.final", "generate.ask", "generate.enough"),
    *("faithfulness.scale", "faithfulness.shift"),
)
"""The config fields, by prefix, that may differ when a run resumes."""

_REMEDY = "Give another --workdir; the cache keeps whatever the two runs share."


def require_same_settings(stages: Sequence[Stage], folder: RunFolder, config: Config) -> None:
    if not folder.config_file.exists():
        patterns = ["usage.jsonl", "failed.jsonl", "predictions.jsonl", "results.json", "report.html"]
        patterns += [pattern for stage in stages for pattern in stage.writes]
        if found := next((path for pattern in patterns for path in folder.path.glob(pattern)), None):
            raise UserError(f"{folder.path} is not a run, yet has {found}. Give another --workdir.")
        return
    stored = folder.read_config()
    before = stored.flat()
    fixed = tuple(prefix for stage in _begun(stages, folder) if stage.applies(stored) for prefix in stage.reads)
    differences = [
        f"{name} is {before[name]!r} there and {value!r} here"
        for name, value in config.flat().items()
        if name.startswith(fixed) and not name.startswith(HARMLESS) and value != before[name]
    ]
    if differences:
        raise UserError(f"{folder.path} holds a run with other settings: {'; '.join(differences)}. {_REMEDY}")


def begin(stages: Sequence[Stage], folder: RunFolder, config: Config, data: Data) -> None:
    """Record the settings and the data, unless the folder holds a run on others."""
    functions = [Custom(name).code for name in config.quality.metrics if is_function(name)]
    fingerprint = content_key(data.fingerprint(), functions) if functions else data.fingerprint()
    if _begun(stages, folder):
        stored = folder.read_config()
        # The fingerprint has the test sets' rows in order, and not their names.
        renamed = list(stored.data.further_tests) != list(config.data.further_tests)
        if renamed or folder.read_fingerprint() != fingerprint:
            before = stored.flat()
            changed = [name for name, now in config.flat().items() if name.startswith("data.") and now != before[name]]
            what = ", ".join(changed) or "a file of rows or a labelling function"
            raise UserError(f"{folder.path} holds a run on other data: {what} changed. {_REMEDY}")
    if len(set(hosts.gather(content_key(config.flat(), fingerprint)))) > 1:
        raise UserError("The hosts were given different settings or data. Run the same command on each.")
    folder.write_config(config, fingerprint)


def _begun(stages: Sequence[Stage], folder: RunFolder) -> list[Stage]:
    return [stage for stage in stages if any(any(folder.path.glob(pattern)) for pattern in stage.writes)]
