"""What a command's output must never replace: anything that the command reads, and the files of a run."""

import contextlib
import fnmatch
import json
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from lfjax.config import DataConfig
from lfjax.data.readers import column_files, files_of, files_read
from lfjax.errors import UserError

_RUN_FILES = (
    *("config.json", "results.json", "scale.json", "report.html", ".*"),
    *("exemplars.jsonl", "held_out.jsonl", "seen_by_base.jsonl", "corrections.jsonl"),
    *("failed.jsonl", "usage.jsonl", "predictions.jsonl", "predictions-*.jsonl"),
    *("candidates", "rewrites", "reranker", "parser", "finetuned", "programmer", "baselines"),
)
_OUTPUT_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt")


def refuse_to_overwrite(output: Path | None, inputs: Iterable[str | Path], columns: DataConfig) -> None:
    """`output` is None for standard output, and an input is - for standard input. Links are seen through."""
    name = f"--output {output}" if output else "Standard output"
    if output:
        if output.is_dir():
            raise UserError(f"{name} is a folder. Name a file.")
        for path in output.absolute(), output.resolve():
            if run := _run_that_owns(Path(os.path.normpath(path))):
                raise UserError(f"{name} belongs to the run in {run}. Name a file outside that folder.")
    if not (written := _identity(output or sys.stdout)):
        return
    for given in inputs:
        files = [sys.stdin] if str(given) == "-" else _protected(Path(given).expanduser(), columns)
        if written in map(_identity, files):
            read = "standard input" if str(given) == "-" else given
            raise UserError(f"{name} would overwrite {read}, or a part of it, which is an input. Name another file.")


def _identity(file: Path | IO[Any]) -> tuple[int, int] | None:
    """The same for all names of one file. A terminal, a pipe and a file that does not exist have none."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _protected(path: Path, columns: DataConfig) -> list[Path]:
    """All files that `path` stands for, but for earlier outputs that lie among aligned files and are not read."""
    files = [path, *(file for file in files_of(path, columns) if file.suffix.lower() not in _OUTPUT_SUFFIXES)]
    with contextlib.suppress(UserError, OSError):  # reading the input says what is wrong with it
        files += files_read(path, columns)
        if path in column_files([path], columns).values():  # mt/source.de, alone, still belongs with mt/reference.en
            files += column_files(files_of(path.parent, columns), columns).values()
    return files


def _run_that_owns(path: Path) -> Path | None:
    """A run owns its subfolders, and the names that it writes. Other names in its folder are free."""
    for folder in filter(_is_run, path.parents):
        if folder != path.parent or any(fnmatch.fnmatch(path.name.lower(), pattern) for pattern in _RUN_FILES):
            return folder
    return None


def _is_run(folder: Path) -> bool:
    try:
        return {"format_version", "data_fingerprint"} <= set(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
