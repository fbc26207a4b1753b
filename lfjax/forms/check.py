"""The check that needs no model: a source's values against a text's, in both directions."""

from collections.abc import Iterator

import regex

from lfjax.forms.alignment import CLAUSE_END, align
from lfjax.forms.form import Form, Problem, Span, Value
from lfjax.forms.inventions import invented_names, invented_numbers
from lfjax.forms.languages import read
from lfjax.forms.numbers import as_number, may_be_spelt, numbers_in
from lfjax.forms.operators import find_bound, operator_problems
from lfjax.forms.reading import Reading, sex_of
from lfjax.forms.triples import UNSPOKEN
from lfjax.forms.words import content_stems, keys_of
from lfjax.text import is_english

MAX_VALUES = 300


def problems(source: str, text: str, context: str | None = None, language: str | None = None) -> list[Problem]:
    """What is surely wrong with a text. An empty list does not show that it is faithful.

    Words and numbers in `context` are not inventions, and a value may be said as the context explains it.
    """
    form = read(source, language)
    if not text.strip() or _is_copy(text, source, form):
        return [Problem("missing", form.plain, "")]
    reading, notes = Reading(text), str(context or "")
    missing = list(_missing_values(form, reading, notes))
    known = Reading(" ; ".join([form.plain, *(value.text for value in form.values), notes]))
    numbers, names = invented_numbers(form, known, reading), invented_names(form, known, reading)

    found = []
    for value in missing:
        rivals = numbers if regex.match(r"[-+.]?\d", value.text) else names
        rival = _take_rival(value, rivals, reading, known)
        found.append(Problem("changed" if rival else "missing", value.part, reading.words_at(rival)))
    found += [Problem("invented", "", reading.words_at(span)) for span in sorted(numbers + names)]
    if reading.english:
        found += operator_problems(form, reading, notes)
    return list(dict.fromkeys(found))


def is_no_attempt(source: str, text: str, context: str = "", language: str | None = None) -> bool:
    """Whether a text copies a logical form, or says not one of its words."""
    form = read(source, language)
    if form.genre == "sentence":
        return False
    return _is_copy(text, source, form) or align(form, "").unsaid <= align(form, text, context).unsaid


def _is_copy(text: str, source: str, form: Form) -> bool:
    """A logical form's own notation has all of its values, and says none of them in words."""
    spelt = text.casefold().split()
    copied = spelt == source.casefold().split() or (len(spelt) > 3 and spelt == form.plain.casefold().split())
    return copied and form.genre != "sentence"


def _take_rival(value: Value, rivals: list[Span], reading: Reading, known: Reading) -> Span | None:
    """The words that stand where a missing value should."""
    if sex := sex_of(value) or (value.text.lower() in ("male", "female") and value.text.lower()):
        return reading.names.find_variant("male" if sex == "female" else "female")
    if rivals:
        return rivals.pop(0)
    if as_number(value.text) is not None:
        spare = [
            n for n in reading.numbers if not n.vague and n.readings[0] > 1 and not known.find_number(n.readings[0])
        ]
        return (spare[0].start, spare[0].end) if spare else None
    return None


def _missing_values(form: Form, reading: Reading, notes: str) -> Iterator[Value]:
    values: dict[str, Value] = {}
    for value in form.values:
        if value.required and len(values) < MAX_VALUES:
            values.setdefault(value.text, value)
    is_said = _is_carried_over if form.genre == "sentence" else _is_said
    for value in values.values():
        if not is_said(value, form, reading) and not _is_glossed(value, form, reading, notes):
            yield value


def _is_said(value: Value, form: Form, reading: Reading) -> bool:
    number = as_number(value.text)
    if number is not None:
        # 0 and 1 are flags, or "any", "several" and "only". Another language has its own words for small numbers.
        if (number in (0, 1) and form.genre == "query") or (not reading.english and may_be_spelt(number)):
            return True
        return bool(reading.find(value, whole=form.genre == "query") or find_bound(value, reading))
    if UNSPOKEN.fullmatch(value.text) or (value.text.lower() in ("t", "f", "y", "n") and not sex_of(value)):
        return True
    if not reading.english and not any(map(str.isdecimal, value.text)):
        return True
    # A value that repeats its column's name, as 'Order shipped' in order_status does, is told by its other words.
    return bool(reading.find(value, form.genre == "query", frozenset(content_stems(value.name))))


def _is_carried_over(value: Value, form: Form, reading: Reading) -> bool:
    """Whether a sentence's number or date is in its translation or paraphrase."""
    if reading.find(value, whole=False):
        return True
    for number in numbers_in(value.text, is_english([form.plain[:300]])):
        if any(reading.find_number(one, rounded=True) for one in number.readings):
            return True
        if number.readings[0] in (0, 1) or number.readings[0] in reading.months:
            return True
        if not reading.english and may_be_spelt(number.readings[0]):
            return True
    return False


def _is_glossed(value: Value, form: Form, reading: Reading, notes: str) -> bool:
    """Whether the text has a word that the context sets beside the value, as in "status 3 means shipped"."""
    keys = set(keys_of(value.text))
    clauses = [clause for clause in CLAUSE_END.split(notes) if keys <= set(keys_of(clause))]
    return bool(clauses and (content_stems(" ".join(clauses)) - content_stems(form.plain)) & reading.names.stems)
