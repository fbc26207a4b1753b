"""The commands that turn a file of rows into another. Heavy modules are imported by the command that needs them."""

import argparse
import functools
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lfjax
from lfjax.config import Config, DataConfig, check_metrics
from lfjax.config_files import split_commas
from lfjax.errors import UserError

if TYPE_CHECKING:
    from lfjax.api.writer import Writer
    from lfjax.data.rows import Row

log = logging.getLogger(__name__)

_CANNOT_SCORE = (
    "scoring needs a reference and candidates. In a table, name their columns with --config.data.reference_column "
    "and --config.data.candidate_columns"
)


def predict(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Write an output for each row: generate candidates where there are none, choose one, and perhaps edit it."""
    from lfjax.data.stream import stream
    from lfjax.data.writers import plain_text, writer_for

    writer = writer_for(arguments.output or Path())
    if writer is plain_text and arguments.top > 1:
        raise UserError("A .txt output has one line for each row, so it cannot hold --top. Name a .jsonl or .csv file.")
    run = _writer(arguments, overrides)
    _protect_inputs(arguments, overrides, run.config.data)
    process = functools.partial(run.predict, top=arguments.top, min_confidence=arguments.min_confidence)
    process([])  # a mistake in those two shows at once
    stream(arguments.file, arguments.output, run.config.data, process, writer, _inherited(overrides))


def correct(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Give a run the rows that you have fixed. It uses them from its next command on, with no training."""
    from lfjax.data.readers import read_rows

    run = lfjax.load(arguments.workdir, overrides)
    count = run.correct(list(read_rows(arguments.file, run.config.data, _inherited(overrides))))
    log.info("Kept %d corrected rows in %s.", count, arguments.workdir)


def check(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Judge texts that you already have, and say what is missing, invented or changed. It calls no LLM."""
    from lfjax.checking import NO_MODEL, Checker, checked
    from lfjax.data.stream import stream
    from lfjax.data.writers import plain_text, writer_for

    if (writer := writer_for(arguments.output or Path())) is plain_text:
        raise UserError("A .txt output has no place for a text's problems. Name a .jsonl, .csv or .tsv file.")
    run = lfjax.load(arguments.workdir, overrides) if arguments.workdir else None
    config = run.config if run else Config().override(overrides)
    _protect_inputs(arguments, overrides, config.data)
    if not (run and run.judges):
        log.info(NO_MODEL)
    process = run.check if run else functools.partial(checked, checker=Checker(config.data.language))
    stream(arguments.file, arguments.output, config.data, process, writer, _inherited(overrides))


def score(arguments: argparse.Namespace, overrides: dict[str, Any]) -> None:
    """Measure each candidate against its row's references."""
    from lfjax.data.rows import admitted_for_scoring
    from lfjax.data.stream import stream
    from lfjax.data.writers import TABLE_SEPARATORS, json_lines, writer_for
    from lfjax.metrics.scores import measure, open_metrics, with_metrics

    config, names = Config().override(overrides), split_commas(arguments.metrics)
    check_metrics(names, "--metrics")
    _protect_inputs(arguments, overrides, config.data)
    if arguments.output and arguments.output.suffix.lower() in TABLE_SEPARATORS:
        raise UserError("score writes JSON Lines, since each candidate has its own metrics. Name a .jsonl file.")
    writer_for(arguments.output or Path())  # it refuses what no command can write
    parser = None
    if arguments.workdir:
        parser = lfjax.load(arguments.workdir).parser
    metrics = open_metrics(names, config.metrics, parser)
    needs_references = any(metric.needs_references for metric in metrics.values())

    def process(given: list["Row"]) -> list["Row"]:
        rows = [admitted_for_scoring(row, metrics) for row in given]
        for row in rows:
            if (needs_references and not row.references) or "candidates" not in row.model_fields_set:
                row.failure = _CANNOT_SCORE
        return with_metrics(rows, measure(rows, metrics))

    stream(arguments.file, arguments.output, config.data, process, json_lines)
    for name, metric in metrics.items():
        log.info("%s: %s", name, metric.signature)


def _writer(arguments: argparse.Namespace, overrides: dict[str, Any]) -> "Writer":
    from lfjax.api.untrained import NO_RUN, Untrained
    from lfjax.data.columns import COLUMN_SETTINGS
    from lfjax.data.readers import read_rows

    if not arguments.workdir and (Path(arguments.file) / "config.json").is_file():
        raise UserError(f"{arguments.file} is a run. Name the file of rows after it.")
    config = lfjax.load(arguments.workdir, overrides).config if arguments.workdir else Config().override(overrides)
    examples = list(read_rows(arguments.examples, config.data, COLUMN_SETTINGS)) if arguments.examples else []
    if arguments.workdir:
        return lfjax.load(arguments.workdir, overrides, examples=examples)
    log.info(NO_RUN)
    return Untrained(config, examples)


def _inherited(overrides: dict[str, Any]) -> list[str]:
    """The column settings that this command did not name, and that its file may therefore do without."""
    from lfjax.data.columns import COLUMN_SETTINGS

    return [setting for setting in COLUMN_SETTINGS if f"data.{setting}" not in overrides]


def _protect_inputs(arguments: argparse.Namespace, overrides: dict[str, Any], data: DataConfig) -> None:
    """Any argument or override that names a file is an input, and so are the files that the run was trained on."""
    from lfjax.data.overwrite import refuse_to_overwrite

    given = [value for name, value in vars(arguments).items() if name != "output"] + list(overrides.values())
    files = [value for value in given if isinstance(value, str | Path) and os.path.isfile(value)]  # noqa: PTH113
    row_files = [arguments.file, getattr(arguments, "examples", None), data.train, data.dev, data.test]
    refuse_to_overwrite(arguments.output, [*filter(None, row_files), *data.further_tests.values(), *files], data)
