"""Rows from files, as people save them."""

import glob
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lfjax.config import DataConfig
from lfjax.data.formats import aligned, amr, json_files, tables
from lfjax.data.formats.lines import LINE, Records, fold, read_lines
from lfjax.data.rows import Candidate, Row, make_row
from lfjax.errors import UserError

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


def read_rows(path: str | Path, columns: DataConfig | None = None) -> Iterator[Row]:
    """The rows of a file, a folder or aligned files, one at a time. The path - is JSONL on standard input."""
    columns = columns or DataConfig()
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    empty = True
    records = json_files.line_records(read_lines(None), name) if piped else _records(Path(path).expanduser(), columns)
    for origin, record in records:
        empty = False
        line = record.pop(LINE, 0)
        yield make_row(_rename(record, columns, origin), origin, line)
    if empty:
        raise UserError(f"{name} has no rows.")


def row_from_fields(record: Mapping[str, Any], origin: str, columns: DataConfig | None = None) -> Row:
    return make_row(_rename(record, columns or DataConfig(), origin), origin)


def _records(path: Path, columns: DataConfig) -> Records:
    suffix = path.suffix.lower()
    if path.is_dir() or (not path.exists() and _beside(path)):
        return _several_files(path, columns)
    if suffix in (".csv", ".tsv"):
        return tables.csv_records(path, columns.source_column)
    if suffix in (".jsonl", ".ndjson") or not path.is_file():  # a pipe can be read only once
        return json_files.line_records(read_lines(path), str(path))
    if suffix == ".json":
        return json_files.document_records(path, columns.source_column)
    if suffix in (".xlsx", ".xlsm"):
        return tables.excel_records(path, columns.source_column)
    if suffix in _OTHER_WORKBOOKS:
        raise UserError(f"{path} is a kind of workbook that lfjax cannot read. Save it as .xlsx or as CSV UTF-8.")
    if suffix in (".parquet", ".pq"):
        return tables.parquet_records(path)
    return _text_file(path, columns)


def _text_file(path: Path, columns: DataConfig) -> Records:
    """A file whose suffix does not say what it holds."""
    opening = _opening(path)
    if re.match(r'\s*\{\s*"', "".join(opening)):
        return json_files.line_records(read_lines(path), str(path))
    if path.suffix.lower() in (".amr", ".penman") or amr.looks_like_amr(opening):
        return amr.amr_records(path)
    if path.suffix[1:].casefold() == columns.source_column.casefold():
        return _several_files(path.with_suffix(""), columns)
    if header := tables.find_header(opening, columns.source_column, "\t"):
        # A query may have "source" between commas, so that heading alone does not make a table of a text file.
        number, separator, cells = header
        if (separator == "\t" and (number == 0 or len(cells) > 1)) or fold(columns.reference_column) in map(
            fold, cells
        ):
            return tables.csv_records(path, columns.source_column)
    return aligned.aligned_records({"source": path})


def _several_files(path: Path, columns: DataConfig) -> Records:
    """Aligned files, in a folder or with `path` before their suffixes; or else a folder of AMR files."""
    files = _beside(path) or sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
    found = aligned.find_columns(files, [columns.source_column, columns.reference_column, *columns.candidate_columns])
    if columns.source_column in found:
        return aligned.aligned_records(found)
    graphs = [file for file in files if file.suffix.lower() in (".txt", ".amr", ".penman")]
    if graphs := [file for file in graphs if file.suffix.lower() != ".txt" or amr.looks_like_amr(_opening(file))]:
        return itertools.chain.from_iterable(map(amr.amr_records, graphs))
    raise UserError(
        f"{path} has no AMR files, and no file for the column {columns.source_column!r} among "
        f"{', '.join(file.name for file in files[:12]) or 'none'}. Name one file, or name aligned files with "
        "data.source_column and data.reference_column."
    )


def _beside(prefix: Path) -> list[Path]:
    return [] if prefix.is_dir() else sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}.*"))


def _opening(path: Path) -> list[str]:
    return list(itertools.islice(read_lines(path), tables.LINES_ABOVE_HEADER))


def _rename(record: Mapping[str, Any], columns: DataConfig, origin: str) -> dict[str, Any]:
    """Put the user's columns under the schema's names, whatever their letter case."""
    record = {name: None if _is_nan(value) else value for name, value in record.items()}
    wanted = {name: name for name in ("id", "source", "reference", "references", "candidates")}
    present = {fold(name): name for name in record}
    for column, name in ((columns.source_column, "source"), (columns.reference_column, "reference")):
        if fold(column) in present:
            wanted.pop(name, None)
            wanted[fold(column)] = name
    renamed = {name: record[present[column]] for column, name in wanted.items() if column in present}
    taken = {present[column] for column in wanted if column in present}
    # A column of the user's own that bears one of the schema's names keeps its content under another.
    fields = {f"original_{k}" if fold(k) in renamed else k: v for k, v in record.items() if k not in taken} | renamed
    if "source" not in fields:
        raise UserError(
            f"{origin}: no field {columns.source_column!r} among {', '.join(record) or 'none'}. "
            "Rename the field, or name yours with data.source_column."
        )
    if drafts := [record[present[fold(column)]] for column in columns.candidate_columns if fold(column) in present]:
        if len(drafts) < len(columns.candidate_columns):
            raise UserError(f"{origin}: data.candidate_columns names a column that is not among {', '.join(record)}.")
        fields["candidates"] = [draft for draft in drafts if draft not in (None, "")]
    elif isinstance(fields.get("candidates"), str):
        raise UserError(
            f"{origin}: candidates must be a list. In a table, name one column for each with data.candidate_columns."
        )
    return fields


def _is_nan(value: Any) -> bool:
    """As pandas writes a missing text."""
    return isinstance(value, float) and math.isnan(value)


def field_of(row: Row | Candidate, column: str) -> Any:
    """The value of a user's column, or None."""
    return next((value for name, value in row if fold(name) == fold(column)), None)
