"""Pairs that a user gives after training, or in place of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from lfjax.data.formats.records import fold
from lfjax.data.labels import mark_of
from lfjax.data.rows import CORRECTION, Candidate, Row
from lfjax.errors import UserError
from lfjax.text import canonical


def as_pairs(rows: Iterable[Row], label_column: str | None) -> list[Row]:
    """Each row's source and context with its references or, in a corrected output of `predict`, its `output`.

    An output that is marked as wrong is left out.
    """
    pairs = []
    for row in rows:
        if label_column and not row.references and mark_of(row, label_column) is False:
            continue
        output = next((value for name, value in row.columns.items() if fold(name) == "output"), row.output)
        texts = row.references or [str("" if output is None else output)]
        if not texts[0].strip():
            raise UserError(f"{row.read_at}: the row has no text. Give the right one as `reference` or `output`.")
        context = {"context": row.context} if row.context else {}
        pairs.append(Row.model_validate({"source": row.source, "references": texts, **context}))
    return pairs


def key_of(row: Row) -> tuple[str, str]:
    """Under another context, a source may mean something else."""
    return canonical(row.source), canonical(row.context)


def replaced(pairs: Sequence[Row], corrections: Sequence[Row]) -> list[Row]:
    corrected = set(map(key_of, corrections))
    return [*(row for row in pairs if key_of(row) not in corrected), *corrections]


class Corrections:
    def __init__(self, pairs: Iterable[Row]) -> None:
        self._texts: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for pair in pairs:
            self._texts[key_of(pair)].update(dict.fromkeys(pair.references))

    def applied_to(self, row: Row) -> Row:
        """A row without candidates gets the texts that the user gave for its source, if there are any."""
        if row.candidates or not (texts := self._texts.get(key_of(row))):
            return row
        return row.with_candidates([Candidate.model_validate({"text": text, "origin": CORRECTION}) for text in texts])
