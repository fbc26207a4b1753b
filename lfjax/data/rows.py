"""The one schema that every stage reads and writes."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from lfjax.config import MAX_CANDIDATES
from lfjax.data.formats.records import aside, fold
from lfjax.errors import UserError

MAX_CHARACTERS = 100_000
LITERAL, CORRECTION = "literal", "correction"
"""The origins of a text that was written by rule, and of one that the user has fixed."""

SCHEMA_NAMES = ("id", "source", "reference", "references", "candidates")
"""The columns that are read, in any letter case."""
WRITTEN = ("output", "failure", "method", "confidence", "problems", "picks")
"""The fields that predicting and evaluating write on a row."""
_WRITTEN_IN_EDITING = ("initial", "trace", "traces", "outputs")
# Declared fields that lfjax only writes. A user's value that does not fit one is no mistake, and is moved aside.
_OUTPUTS_OF_A_ROW, _OUTPUTS_OF_A_CANDIDATE = ("output", "failure"), ("score", "metrics")

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class Candidate(BaseModel):
    """One wording of a source. Unknown fields pass through."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    text: Text
    logprob: FiniteFloat | None = None
    """The generator's mean log-probability a token."""
    count: Annotated[int, Field(ge=1)] | None = None
    """How many draws gave this text."""
    quality: FiniteFloat | None = None
    score: float | None = None
    """The reranker's raw score."""
    metrics: dict[str, Any] | None = None

    if TYPE_CHECKING:
        origin: str | None = None
        faithful: float | None = None
        problems: list[dict[str, str]] = []
    else:

        @property
        def origin(self) -> str | None:
            """The generator or edit that wrote it, or "given".

            Declared, it would move within the JSON of a user's row, by whose hash a run knows its data on resuming.
            """
            origin = self.model_extra.get("origin")
            return origin if isinstance(origin, str) else None

        @property
        def faithful(self) -> float | None:
            """The chance that it is faithful, where a run has judged it."""
            chance = self.model_extra.get("faithful")
            return chance if isinstance(chance, float) else None

        @property
        def problems(self) -> list[dict[str, str]]:
            return self.model_extra.get("problems", [])

    def is_sound(self, least: float = 0.5) -> bool:
        """Whether it has no problem and, where a run has judged it, a chance of being faithful of at least `least`."""
        return not self.problems and (self.faithful is None or self.faithful >= least)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_plain_text(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str | int | float) else value


class Row(BaseModel):
    """A source with its references, candidates and output. Unknown fields pass through."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, ser_json_bytes="base64")

    id: Any = None
    source: Text
    references: Annotated[list[Text], Field(max_length=MAX_CANDIDATES)] = []
    candidates: Annotated[list[Candidate], Field(max_length=MAX_CANDIDATES)] = []
    output: str | None = None
    failure: str | None = None
    """Why it has no output, or not the one that was asked for."""
    _read_at: str = pydantic.PrivateAttr("a row")
    _line: int = pydantic.PrivateAttr(0)
    _columns: Mapping[str, Any] | None = pydantic.PrivateAttr(None)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _gather_references(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        fields = {name: item for name, item in value.items() if item is not None or name not in cls.model_fields}
        given = [fields.pop(name, None) for name in ("references", "reference")]
        references = [text for part in given for text in (part if isinstance(part, list | tuple) else [part])]
        if kept := [text for text in references if text is not None and str(text).strip()]:
            fields["references"] = kept
        return fields

    @pydantic.field_validator("source")
    @classmethod
    def _refuse_blank(cls, source: str) -> str:
        if not source.strip():
            raise ValueError("it is empty")
        return source

    @property
    def read_at(self) -> str:
        """Where the row was read, for messages."""
        return self._read_at

    @property
    def line(self) -> int:
        """Its number in a plain text file, which plain text output keeps; else 0."""
        return self._line

    @property
    def columns(self) -> Mapping[str, Any]:
        """The user's columns as they were read, in their order, under the names that they are written back with."""
        return self._columns or {}

    @property
    def texts(self) -> list[str]:
        return [candidate.text for candidate in self.candidates]

    @property
    def context(self) -> str:
        """The user's schema, glossary or other notes for this row."""
        notes = next((value for name, value in (self.model_extra or {}).items() if fold(name) == "context"), None)
        return str(notes or "")[:MAX_CHARACTERS]

    @property
    def first_draft(self) -> str:
        """The text that refinement starts from in training and in the paper's methods: greedy, or the first given."""
        return getattr(self, "initial", next(filter(str.strip, self.texts), ""))

    @property
    def has_quality(self) -> bool:
        return bool(self.candidates) and all(candidate.quality is not None for candidate in self.candidates)

    def at_line(self, line: int) -> "Row":
        row = self.model_copy()
        row._line = line
        return row

    def with_candidates(self, candidates: list[Candidate]) -> "Row":
        return self.model_copy(update={"candidates": candidates})

    def with_column(self, name: str, values: list[Any]) -> "Row":
        """A copy in which each candidate has its value under `name`."""
        pairs = zip(self.candidates, values, strict=True)
        return self.with_candidates([candidate.model_copy(update={name: value}) for candidate, value in pairs])

    def as_given(self) -> "Row":
        """A copy in which each candidate that names no origin has "given"."""
        return self.with_column("origin", [candidate.origin or "given" for candidate in self.candidates])

    def to_json(self) -> str:
        return self.model_dump_json(exclude_unset=True)


Model = TypeVar("Model", Row, Candidate)


def make_row(fields: Any, origin: str, line: int = 0, columns: Mapping[str, Any] | None = None) -> Row:
    """Validate one row, naming `origin` in any complaint."""
    try:
        row = Row.model_validate(fields)
    except pydantic.ValidationError as error:
        fields = dict(fields)
        for problem in error.errors():
            match problem["loc"]:
                case (str(name),) if name in _OUTPUTS_OF_A_ROW:
                    columns = columns and _moved_aside(columns, [name])
                    fields = _moved_aside(fields, [name])
                case ("candidates", int(index), str(name)) if name in _OUTPUTS_OF_A_CANDIDATE:
                    fields["candidates"] = candidates = list(fields["candidates"])
                    candidates[index] = _moved_aside(candidates[index], [name])
                case _:
                    place = ".".join(map(str, problem["loc"])) or "the row"
                    raise UserError(f"{origin}: {place}: {problem['msg'].removeprefix('Value error, ')}.") from None
        row = Row.model_validate(fields)
    row._read_at, row._line, row._columns = origin, line, columns
    return row


def admitted(row: Row, *, editing: bool) -> Row:
    """A user's row, with any field that lfjax will write moved aside. An empty draft is generated anew."""
    row = set_aside(row, (*WRITTEN, *_WRITTEN_IN_EDITING) if editing else WRITTEN)
    if editing and not any(map(str.strip, row.texts)):
        return row.with_candidates([])
    if not row.candidates:
        return row
    given = row.columns.get("candidates")
    if not isinstance(given, list) or len(given) != len(row.candidates):
        given = [None] * len(row.candidates)
    candidates = []
    for candidate, as_given in zip(row.candidates, given, strict=True):
        names = ["score", *_judged_fields(candidate)]
        candidates.append(_set_aside(candidate, names, as_given if isinstance(as_given, Mapping) else {}))
    return row.with_candidates(candidates)


def admitted_for_scoring(row: Row, metrics: Collection[str]) -> Row:
    """A user's row, ready for these metrics. Others that a candidate has stay beside them."""
    row = set_aside(row, ["failure"])
    candidates = []
    for candidate in row.candidates:
        if (before := candidate.metrics) and not before.keys().isdisjoint(metrics):
            candidate = _set_aside(candidate, ["metrics"], {}).model_copy(update={"metrics": before})
        candidates.append(candidate)
    return row.with_candidates(candidates) if candidates else row


def admitted_for_checking(row: Row, *, judged: bool) -> Row:
    """A user's row, whose `output` is a text to check in any letter case and of any type."""
    output = next((value for name, value in row.columns.items() if fold(name) == "output"), row.output)
    row = set_aside(row, ["failure", "problems", "confidence"] if judged else ["failure", "problems"])
    if isinstance(output, str | int | float):
        row.output = str(output)
    candidates = [_set_aside(candidate, _judged_fields(candidate), {}) for candidate in row.candidates]
    return row.with_candidates(candidates) if candidates else row


def _judged_fields(candidate: Candidate) -> list[str]:
    return ["faithful", "problems"] if candidate.origin else ["faithful", "problems", "origin"]


def set_aside(row: Row, names: Collection[str]) -> Row:
    """The row with the named fields as original_NAME, and with the columns that were read under other names."""
    fields = _given_fields(row)
    renamed = {name: value for name, value in row.columns.items() if fold(name) not in SCHEMA_NAMES}
    row = _set_aside(row.model_copy(update={n: v for n, v in renamed.items() if n not in fields}), names, row.columns)
    row._columns = _moved_aside(row.columns, names)
    return row


def _set_aside(model: Model, names: Collection[str], as_given: Mapping[str, Any]) -> Model:
    """`as_given` has the values as they were before validation, which turns the number 5 into a text."""
    fields = _given_fields(model)
    if not (displaced := [name for name in names if name in fields]):
        return model
    fields |= {name: as_given[name] for name in displaced if name in as_given}
    moved = model.model_copy(update={aside(name, fields): fields[name] for name in displaced})
    for name in displaced:
        if name in type(model).model_fields:
            setattr(moved, name, type(model).model_fields[name].get_default(call_default_factory=True))
        else:
            (moved.model_extra or {}).pop(name)
        moved.model_fields_set.discard(name)
    return moved


def _given_fields(model: Row | Candidate) -> dict[str, Any]:
    return {name: value for name, value in model if name in model.model_fields_set or name in (model.model_extra or {})}


def _moved_aside(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {aside(name, fields) if name in names else name: value for name, value in fields.items()}


def mostly_lists(rows: Sequence[Row]) -> bool:
    """Whether at least half of the rows have several candidates, and not a single draft."""
    return 2 * sum(len(row.candidates) > 1 for row in rows) >= len(rows)


def mostly_rated(rows: Sequence[Row]) -> bool:
    """Whether at least half of a user's rows came with a quality for each candidate."""
    return 2 * sum(row.has_quality for row in rows) >= len(rows)


def one_line(text: str) -> str:
    """The text with single spaces. Sources that are equal in this form share a split, and never serve each other."""
    return " ".join(text.split())


def source_key(source: str) -> str:
    """The source as prompts and cache keys hold it. A line break can end a comment, and a value can hold two spaces."""
    return source.replace("\r\n", "\n").strip()
