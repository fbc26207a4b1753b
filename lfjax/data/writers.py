"""Rows as JSON Lines, as a table or as plain text, by a file's suffix."""

import csv
import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pydantic_core

from lfjax.data.formats.lines import COMPRESSIONS
from lfjax.data.formats.records import aside, fold
from lfjax.data.formats.tables import to_cell
from lfjax.data.rows import SCHEMA_NAMES, Row, one_line
from lfjax.errors import UserError

RowWriter = Callable[[Iterable[Row]], Iterator[str]]

TABLE_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_UNWRITABLE = (".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq", ".xml", ".zip", *COMPRESSIONS)
_LAST_COLUMNS = ("output", "confidence", "method", "failure")


def writer_for(path: Path) -> RowWriter:
    suffix = path.suffix.lower()
    if suffix in _UNWRITABLE:
        raise UserError(f"--output cannot be {suffix}. Name a .jsonl, .csv, .tsv or .txt file.")
    if suffix in TABLE_SEPARATORS:
        return lambda rows: _table(rows, TABLE_SEPARATORS[suffix])
    return plain_text if suffix == ".txt" else json_lines


def json_lines(rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        yield (_to_json(_fields(row)) if row.columns else row.to_json()) + "\n"


def plain_text(rows: Iterable[Row]) -> Iterator[str]:
    """A line that a text file's reader or a filter left out stays as an empty one, to keep the files in step."""
    written = 0
    for row in rows:
        yield "\n" * (row.line - written - 1) + one_line(row.output or "") + "\n"
        written = max(written + 1, row.line)


def _fields(row: Row) -> dict[str, Any]:
    """The row's fields, and those of the user's columns that were read under other names."""
    fields = row.model_dump(mode="json", exclude_unset=True)
    for name, value in row.columns.items():
        # A blank cell must not stand where programs expect a list.
        if name not in ("references", "candidates") or isinstance(value, list):
            fields.setdefault(name, value)
    return fields


def _to_json(value: Any) -> str:
    return pydantic_core.to_json(value, bytes_mode="base64", inf_nan_mode="null").decode()


def _table(rows: Iterable[Row], separator: str) -> Iterator[str]:
    """The header needs the fields of all rows, so they wait in a temporary file."""

    def line(cells: Iterable[Any]) -> str:
        csv.writer(buffer := io.StringIO(), delimiter=separator).writerow(map(to_cell, cells))
        return buffer.getvalue()

    names: dict[str, None] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as waiting:
        for row in rows:
            cells = _table_fields(row)
            names |= dict.fromkeys(cells)
            waiting.write(_to_json(cells) + "\n")
        last = [*_LAST_COLUMNS, "problems"] if "problems" in names else _LAST_COLUMNS
        header = [name for name in names or ["source"] if name not in last]
        header.sort(key=bool)  # a column without a heading stays the first
        # Without the mark, Excel takes UTF-8 for a local code page.
        yield "\ufeff" + line([*_distinct(header, last), *last])
        waiting.seek(0)
        for cells in map(json.loads, waiting):
            yield line(map(cells.get, [*header, *last]))


def _table_fields(row: Row) -> dict[str, Any]:
    """The user's columns in their order, and then the rest. Lists that lfjax made are for JSON Lines."""
    fields = _fields(row)
    if "candidates" not in row.columns:
        if row.candidates and row.output is None and "problems" in fields["candidates"][0]:
            for name in filter(fields["candidates"][0].__contains__, ("faithful", "problems")):
                fields[f"candidate_{name}"] = {c["text"]: c[name] for c in fields["candidates"]}
        fields.pop("candidates", None)
    if "trace" not in row.columns and isinstance(fields.get("trace"), list):
        del fields["trace"]
    if len(row.references) == 1 and not row.references[0].startswith("["):
        fields["references"] = row.references[0]
    ordered = {name: fields.get(name) for name in row.columns}
    # The user's "Source" serves as `source`, and "reference" as `references`.
    covered = {fold(name) for name in ordered if fold(name) in SCHEMA_NAMES}
    if "reference" in covered:
        covered.add("references")
    return ordered | {name: value for name, value in fields.items() if name not in covered}


def _distinct(header: list[str], last: Sequence[str]) -> Iterator[str]:
    """Headings that differ by more than letter case, as a reader needs: the user's "Output" makes way for `output`."""
    used, every = set(last), set(map(fold, header))
    for name in header:
        if fold(name) in used:
            name = aside(name, header)
            while fold(name) in used | every:
                name = aside(name, header)
        used.add(fold(name))
        yield name
