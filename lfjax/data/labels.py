"""People's marks of right and wrong, from a column of a table."""

from collections.abc import Iterable

from lfjax.data.readers import field_of
from lfjax.data.rows import Candidate, Row, source_key
from lfjax.errors import UserError

_RIGHT = ("1", "1.0", "yes", "y", "true", "right", "correct")
_WRONG = ("0", "0.0", "no", "n", "false", "wrong", "incorrect")


def with_labels(rows: Iterable[Row], column: str, *, required: bool) -> list[Row]:
    """The marked texts of one source become its candidates, with qualities of 1 or 0. Other rows stay as they are."""
    marked = [(row, mark_of(row, column)) for row in rows]
    if required and all(mark is None for _, mark in marked):
        raise UserError(f"No training row has a value for {column!r}, which data.label_column names.")
    lists: dict[object, Row] = {}
    for place, (row, mark) in enumerate(marked):
        if mark is None:
            lists[place] = row
            continue
        first = lists.setdefault(key := (source_key(row.source), row.context), row.with_candidates([]))
        references = list(dict.fromkeys([*first.references, *row.references]))
        candidates = [*first.candidates, _labelled_text(row, mark)]
        lists[key] = first.model_copy(
            update={"candidates": candidates} | ({"references": references} if references else {})
        )
    return list(lists.values())


def with_approved(rows: Iterable[Row]) -> list[Row]:
    """The rows with each text that is marked as right among their references."""
    return [
        row.model_copy(update={"references": [*row.references, *(c.text for c in row.candidates if c.quality == 1)]})
        for row in rows
    ]


def mark_of(row: Row, column: str) -> bool | None:
    value = field_of(row, column)
    if value is None or not (spelt := str(value).strip().casefold()):
        return None
    if spelt not in _RIGHT + _WRONG:
        raise UserError(f"{row.read_at}: {column} is {value!r}. Write yes or no, 1 or 0, true or false, or nothing.")
    return spelt in _RIGHT


def _labelled_text(row: Row, right: bool) -> Candidate:
    output = field_of(row, "output")
    texts = row.candidates if output in (None, "") else [Candidate(text=output)]
    if len(texts) != 1:
        raise UserError(
            f"{row.read_at}: a mark needs one text to go with, and this row has {len(texts)}. Put the text in a column "
            "called output, or name its column with data.candidate_columns."
        )
    return texts[0].model_copy(update={"quality": float(right)})
