"""Rows from JSONL and CSV files, as people save them."""

import csv
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic_core

from lfjax.config import DataConfig
from lfjax.data.rows import MAX_CHARACTERS, Candidate, Row, make_row
from lfjax.errors import UserError

_TABLE_SUFFIXES = (".csv", ".tsv")
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50

Records = Iterator[tuple[int, dict[str, Any]]]


def read_rows(path: str | Path, columns: DataConfig | None = None) -> Iterator[Row]:
    """The rows of a file, one at a time. The path - is JSONL on standard input."""
    columns = columns or DataConfig()
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    empty = True
    try:
        file = sys.stdin.fileno() if piped else Path(path).expanduser()
        with open(file, encoding="utf-8-sig", newline="", closefd=not piped) as lines:
            is_table = Path(path).suffix.lower() in _TABLE_SUFFIXES
            records = _table_records(lines, name, columns) if is_table else _json_records(lines, name)
            for number, record in records:
                empty = False
                yield row_from_fields(record, f"{name}, line {number}", columns)
    except UnicodeDecodeError:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from None
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None
    if empty:
        raise UserError(f"{name} has no rows.")


def row_from_fields(record: Mapping[str, Any], origin: str, columns: DataConfig | None = None) -> Row:
    return make_row(_rename(record, columns or DataConfig(), origin), origin)


def _json_records(lines: Iterable[str], name: str) -> Records:
    remedy = "Each line must be one JSON object; a table needs the suffix .csv or .tsv."
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = pydantic_core.from_json(line.strip())
        except ValueError as error:
            problem = str(error).replace("line 1 ", "")
            raise UserError(f"{name}, line {number}: not valid JSON ({problem}). {remedy}") from None
        if not isinstance(record, dict):
            raise UserError(f"{name}, line {number}: not a JSON object. {remedy}")
        yield number, record


def _table_records(lines: Iterator[str], name: str, columns: DataConfig) -> Records:
    opening = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
    if not "".join(opening).strip():
        return
    skipped, separator = _find_header(opening, name, columns.source_column)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    table = csv.reader(
        itertools.chain(opening[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = skipped + 1
    try:
        header = [cell.strip() for cell in next(table)]
        titles = [_fold(title) for title in header if title]
        if repeated := {title for title in titles if titles.count(title) > 1}:
            raise UserError(f"{name}, line {number}: two columns are called {repeated.pop()!r}. Rename one.")
        number += 1
        for raw in table:
            cells = [cell.replace("\r\n", "\n").strip() for cell in raw]
            if any(cells[len(header) :]):
                raise UserError(
                    f"{name}, line {number}: {len(cells)} cells under {len(header)} headings. "
                    f"Put double quotes round any cell that contains {separator!r}."
                )
            if any(cells) and cells != header:
                cells += [""] * (len(header) - len(cells))
                yield number, {title: cell for title, cell in zip(header, cells, strict=False) if title}
            number = skipped + table.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {number}: not valid CSV ({error}). Check its double quotes.") from None


def _find_header(opening: list[str], name: str, source_column: str) -> tuple[int, str]:
    """The first line that has the source's heading, and the separator that shows it."""
    wanted = {_fold(source_column), "source"}
    found = []
    for number, line in enumerate(opening):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:MAX_CHARACTERS]], delimiter=separator, skipinitialspace=True), [])
            if wanted & set(map(_fold, cells)):
                found.append((number, separator))
    if not found:
        first = next(line for line in opening if line.strip()).strip()[:200]
        raise UserError(
            f"{name} has no column {source_column!r}; it starts with {first!r}. "
            "Rename the column, or name yours with data.source_column."
        )
    return found[0]


def _rename(record: Mapping[str, Any], columns: DataConfig, origin: str) -> dict[str, Any]:
    """Put the user's columns under the schema's names, whatever their letter case."""
    wanted = {name: name for name in ("id", "source", "reference", "references", "candidates")}
    present = {_fold(name): name for name in record}
    for column, name in ((columns.source_column, "source"), (columns.reference_column, "reference")):
        if _fold(column) in present:
            wanted.pop(name, None)
            wanted[_fold(column)] = name
    renamed = {name: record[present[column]] for column, name in wanted.items() if column in present}
    taken = {present[column] for column in wanted if column in present}
    # A column of the user's own that bears one of the schema's names keeps its content under another.
    fields = {f"original_{k}" if _fold(k) in renamed else k: v for k, v in record.items() if k not in taken} | renamed
    if "source" not in fields:
        raise UserError(
            f"{origin}: no field {columns.source_column!r} among {', '.join(record) or 'none'}. "
            "Rename the field, or name yours with data.source_column."
        )
    if drafts := [record[present[_fold(column)]] for column in columns.candidate_columns if _fold(column) in present]:
        if len(drafts) < len(columns.candidate_columns):
            raise UserError(f"{origin}: data.candidate_columns names a column that is not among {', '.join(record)}.")
        fields["candidates"] = [draft for draft in drafts if draft]
    elif isinstance(fields.get("candidates"), str):
        raise UserError(
            f"{origin}: candidates must be a list. In a table, name one column for each with data.candidate_columns."
        )
    return fields


def field_of(row: Row | Candidate, column: str) -> Any:
    """The value of a user's column, or None."""
    return next((value for name, value in row if _fold(name) == _fold(column)), None)


def _fold(title: str) -> str:
    return "_".join(title.casefold().replace("-", " ").replace("_", " ").split())
