"""JSON Lines, JSON documents, and text2sql-data's form of one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pydantic_core

from lfjax.data.formats.lines import Records, fold, read_lines
from lfjax.errors import UserError

MAX_DOCUMENT_BYTES = 1_000_000_000


def line_records(lines: Iterable[str], name: str) -> Records:
    remedy = "Each line must be one JSON object; a table needs the suffix .csv or .tsv, and a JSON array .json."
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
        yield f"{name}, line {number}", record


def document_records(path: Path, source_column: str) -> Records:
    """An array of rows, an object round one, or a single row. JSON Lines are often saved as .json too."""
    filled = (line.strip() for line in read_lines(path, limit=MAX_DOCUMENT_BYTES) if line.strip())
    first = next(filled, "")
    if not first or (first.startswith("{") and first.endswith("}") and next(filled, "").startswith("{")):
        yield from line_records(read_lines(path), str(path))
        return
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise UserError(f"{path} is above the limit of {MAX_DOCUMENT_BYTES:,} bytes. Save it as JSON Lines.")
    try:
        document = pydantic_core.from_json("".join(read_lines(path, limit=MAX_DOCUMENT_BYTES)))
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON ({error}).") from None
    for number, item in enumerate(_items(document, source_column, path), 1):
        place = f"{path}, item {number}"
        if not isinstance(item, dict):
            raise UserError(f"{place}: not a JSON object. The file must be an array of objects, one for each row.")
        if isinstance(item.get("sentences"), list) and isinstance(item.get("sql"), list):
            yield from _text2sql(item, place)
        else:
            yield place, item


def _items(document: Any, source_column: str, path: Path) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    arrays = [
        value
        for name, value in document.items()
        if name != "candidates" and isinstance(value, list) and value and isinstance(value[0], dict)
        if not {"source", "sentences", fold(source_column)}.isdisjoint(map(fold, value[0]))
    ]
    if len(arrays) > 1:
        raise UserError(f"{path} has several arrays of rows. Save each as a file of its own.")
    return arrays[0] if arrays else [document]


def _text2sql(query: dict[str, Any], place: str) -> Records:
    """A row for each question. Variables keep their placeholders, which the query and the question share."""
    for sentence in query["sentences"]:
        if not (query["sql"] and isinstance(sentence, dict) and "text" in sentence):
            raise UserError(f"{place}: in text2sql-data's format each query needs its sql, and each sentence a text.")
        splits = {"query_split": query.get("query-split"), "question_split": sentence.get("question-split")}
        yield place, {"source": query["sql"][0], "reference": sentence["text"]} | splits
