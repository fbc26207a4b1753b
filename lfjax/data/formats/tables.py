"""CSV, TSV, Excel and Parquet tables."""

import csv
import datetime
import io
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from lfjax.data.formats.lines import Records, fold, read_lines
from lfjax.data.rows import MAX_CHARACTERS
from lfjax.errors import UserError

LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"

Line = TypeVar("Line", bound=tuple[Any, ...])
"""It ends with its cells."""


def csv_records(path: Path, source_column: str) -> Records:
    lines = read_lines(path)
    opening = list(itertools.islice(lines, LINES_ABOVE_HEADER))
    if not (first := "".join(opening).strip()):
        return
    if not (found := find_header(opening, source_column, "," if path.suffix.lower() == ".csv" else "\t")):
        raise _no_column(path, source_column, first.splitlines()[0])
    skipped, separator, _ = found
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    table = csv.reader(
        itertools.chain(opening[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True
    )

    def placed() -> Iterator[tuple[str, list[str]]]:
        place = f"{path}, line {skipped + 1}"
        try:
            for cells in table:
                yield place, cells
                place = f"{path}, line {skipped + table.line_num + 1}"
        except csv.Error as error:
            raise UserError(f"{place}: not valid CSV ({error}). Check its double quotes.") from None

    yield from _under_header(placed(), f"Put double quotes round any cell that contains {separator!r}.")


def find_header(opening: Sequence[str], source_column: str, likely: str) -> tuple[int, str, list[str]] | None:
    """The line that has the source's heading, the separator that gives it most cells, and those cells."""
    splits = [
        (number, separator, next(csv.reader([line[:MAX_CHARACTERS]], delimiter=separator, skipinitialspace=True), []))
        for number, line in enumerate(opening)
        for separator in dict.fromkeys(likely + _SEPARATORS)
    ]
    return _header_among(sorted(splits, key=lambda split: (split[0], -len(split[2]))), source_column)


def excel_records(path: Path, source_column: str) -> Records:
    """The one sheet that has the source's heading."""
    import openpyxl

    def rows(sheet: Any, as_typed: Any) -> Iterator[tuple[str, list[str]]]:
        sheet.reset_dimensions()  # some programs write a wrong size, which would drop rows
        as_typed.reset_dimensions()
        for number, (cells, typed) in enumerate(zip(sheet.iter_rows(), as_typed.iter_rows(), strict=True), 1):
            place = f"{path}, sheet {sheet.title}, row {number}"
            if any(
                own.data_type == "f" and cell.data_type == "n" and cell.value is None
                for cell, own in zip(cells, typed, strict=True)
            ):
                raise UserError(
                    f"{place}: a formula has no value. Put ' before a text that starts with =, or save it in Excel."
                )
            yield place, list(map(_shown, cells))

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            books = [
                openpyxl.load_workbook(io.BytesIO(path.read_bytes()), True, data_only=only) for only in (True, False)
            ]
        sheets, first = {}, ""
        for pair in zip(*(book.worksheets for book in books), strict=True):
            opening = list(itertools.islice(rest := rows(*pair), LINES_ABOVE_HEADER))
            first = first or next((", ".join(filter(None, cells)) for _, cells in opening if any(cells)), "")
            if header := _header_among(opening, source_column):
                sheets[pair[0].title] = itertools.chain(opening[opening.index(header) :], rest)
        if len(sheets) > 1:
            raise UserError(f"{path} has rows on several sheets: {', '.join(sheets)}. Save each as a file of its own.")
        if not sheets:
            raise _no_column(path, source_column, first)
        yield from _under_header(sheets.popitem()[1], "Give every column a heading.")
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise UserError(f"Cannot read {path} as an Excel workbook: {error}") from None


def parquet_records(path: Path) -> Records:
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(1024)
        for number, record in enumerate((record for batch in batches for record in batch.to_pylist()), 1):
            yield f"{path}, row {number}", record
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from None


def _shown(cell: Any) -> str:
    """A cell as Excel shows it: 007 may be the number 7 in the format 000."""
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str | None):
        return unescape(cell.value or "")
    if isinstance(cell.value, bool):
        return str(cell.value).upper()
    if isinstance(cell.value, datetime.datetime):
        return str(cell.value).removesuffix(" 00:00:00")
    if isinstance(cell.value, int | float) and "%" in (cell.number_format or ""):
        return f"{100 * cell.value:.12g}%"
    return str(cell.value).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0)


def _header_among(lines: Sequence[Line], source_column: str) -> Line | None:
    headings = fold(source_column), "source"
    return next((line for heading in headings for line in lines if heading in map(fold, line[-1])), None)


def _under_header(rows: Iterator[tuple[str, list[str]]], remedy: str) -> Records:
    place, titles = next(rows)
    header = [title.strip() for title in titles]
    folded = [fold(title) for title in header if title]
    if len(set(folded)) < len(folded):
        raise UserError(f"{place}: two columns are called {max(folded, key=folded.count)!r}. Rename one.")
    for place, raw in rows:
        cells = [cell.replace("\r\n", "\n").strip() for cell in raw]
        if any(cells[len(header) :]):
            raise UserError(f"{place}: {len(cells)} cells under {len(header)} headings. {remedy}")
        if "".join(cells) not in ("", "```") and cells != header:  # a table from a chat ends in a fence
            cells += [""] * (len(header) - len(cells))
            yield place, {title: cell for title, cell in zip(header, cells, strict=False) if title}


def _no_column(path: Path, source_column: str, first: str) -> UserError:
    return UserError(
        f"{path} has no column {source_column!r}; it starts with {first[:200]!r}. "
        "Rename the column, or name yours with data.source_column."
    )
