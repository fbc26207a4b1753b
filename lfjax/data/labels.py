"""People's marks of right and wrong, from a column of a table."""

from collections.abc import Iterable

from lfjax.data.readers import field_of
from lfjax.data.rows import Candidate, Row
from lfjax.errors import UserError

_RIGHT = ("1", "1.0", "yes", "y", "true", "right", "correct")
_WRONG = ("0", "0.0", "no", "n", "false", "wrong", "incorrect")


def with_labels(rows: Iterable[Row], column: str, *, required: bool) -> list[Row]:
    """A marked row's text becomes a candidate with a quality of 1 or 0. A row whose cell is empty stays as it is."""
    marked = [(row, _mark(row, column)) for row in rows]
    if required and all(mark is None for _, mark in marked):
        raise UserError(f"No training row has a value for {column!r}, which data.label_column names.")
    return [row if mark is None else row.with_candidates([_labelled_text(row, mark)]) for row, mark in marked]


def _mark(row: Row, column: str) -> bool | None:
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
