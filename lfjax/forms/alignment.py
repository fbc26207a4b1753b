"""Which words of a plain form and of a text have no counterpart on the other side."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from lfjax.forms.cues import CUES
from lfjax.forms.dates import as_dates
from lfjax.forms.form import Form, Span, splice
from lfjax.forms.reading import Reading, sex_of
from lfjax.forms.words import FUNCTION_WORDS, Word, content_stems, fold, keys_of, stem

CLAUSE_END = regex.compile(r"[\n;]|[.,] ")
_DEFINITION = regex.compile(r"(.{1,80})(?:[:=]|--|\b(?:means|stands for|is)\b)(.{1,160})")
_SHORTEST_PIECE = 4
# A flag that is set is said by its column's name alone.
_SMALL_WORDS = FUNCTION_WORDS - {"no", "not"} | {"t", "y", "true", "yes"}
_KINDRED_CUES = (("highest", "descending"), ("lowest", "ascending"))
_CUE_FAMILIES = [*_KINDRED_CUES, *((cue,) for cue in CUES if not any(cue in kin for kin in _KINDRED_CUES))]
_MOST_VALUES = 50
_LONGEST_ABBREVIATION = 4


class Alignment(NamedTuple):
    plain: str
    """The plain form, with the text's words for any date or code, and for any term that the context explains."""
    lone_in_source: list[Span]
    lone_in_text: list[Span]
    from_context: list[Span]
    """Words of the text that only the context has. They are no inventions."""

    @property
    def unsaid(self) -> set[str]:
        """The stems of the source's words that the text lacks."""
        return {stem(fold(self.plain[start:end])) for start, end in self.lone_in_source}


def align(form: Form, text: str, context: str = "") -> Alignment:
    reading = Reading(text)
    source = Reading(_with_values_as_said(form, reading))
    if context:
        source = Reading(splice(source.text, *_glosses(source, reading, context)))
    known, unmatched = content_stems(context), _lone_words(reading, source)
    return Alignment(
        source.text,
        [word[1:] for word in _lone_words(source, reading)],
        [word[1:] for word in unmatched if stem(word.key) not in known],
        [word[1:] for word in unmatched if stem(word.key) in known],
    )


def _with_values_as_said(form: Form, reading: Reading) -> str:
    """Rules know that "2024-03-01" is "1 March 2024", and 'F' "female". A model would need many pairs to learn it."""
    plain = form.plain
    for value in form.values[:_MOST_VALUES] if form.genre != "sentence" else ():
        if as_dates(value.text) or sex_of(value):
            span = reading.find(value)
            # A year alone may stand for a date, and then says too little to take its place.
            if span and (said := reading.words_at(span)) and not said.isdecimal():
                plain = regex.sub(rf"(?<!\w){regex.escape(value.text)}(?!\w)", said.replace("\\", ""), plain)
    return plain


def _lone_words(own: Reading, other: Reading) -> list[Word]:
    said = [(n.start, n.end) for n in own.numbers if any(map(other.find_number, n.readings))]
    said += [(date.start, date.end) for date in own.dates if any(map(other.find_date, date.readings))]
    for family in _CUE_FAMILIES:
        found = [match.span() for cue in family for match in CUES[cue].finditer(own.text)]
        if found and any(CUES[cue].search(other.text) for cue in family):
            said += found
    said += [short for short, _ in _abbreviations(own, other)] + [long for _, long in _abbreviations(other, own)]
    covered = {place for start, end in said for place in range(start, end)}
    pieces = {word.key for word in other.names.words if len(word.key) >= _SHORTEST_PIECE} - FUNCTION_WORDS
    lone = {key for key in {word.key for word in own.names.words} - _SMALL_WORDS if not _has(other, pieces, key)}
    return [word for word in own.names.words if word.key in lone and word.start not in covered]


def _abbreviations(short: Reading, long: Reading) -> Iterator[tuple[Span, Span]]:
    """Where one side has "mpg", and where the other has "miles per gallon"."""
    for word in short.names.words:
        if 2 < len(word.key) <= _LONGEST_ABBREVIATION and word.key not in FUNCTION_WORDS:
            span = None if long.names.find_word(word.key) else long.names.find_abbreviated(word.key)
            if span:
                yield word[1:], span


def _has(reading: Reading, pieces: set[str], key: str) -> bool:
    """Whether a text has a word in any form, or as a piece: "firstname" meets "first name"."""
    if reading.names.find_word(key) or reading.names.find_variant(key):
        return True
    if not key.isalpha() or len(key) < _SHORTEST_PIECE:
        return False
    ends = (end for cut in range(_SHORTEST_PIECE, min(len(key), 30)) for end in (key[:cut], key[-cut:]))
    return key.removesuffix("s") in reading.names.joined or any(end in pieces for end in ends)


def _glosses(source: Reading, reading: Reading, context: str) -> list[tuple[Span, str]]:
    """With "status 3 means shipped", a text that says "shipped" puts that word in place of the 3."""
    lone, spare = _lone_words(source, reading), _lone_words(reading, source)
    edits: dict[Span, str] = {}
    for clause in CLAUSE_END.split(context) if lone and spare else ():
        if definition := _DEFINITION.fullmatch(clause.strip()):
            terms, meaning = keys_of(definition[1])[-1:], content_stems(definition[2])
            if gloss := " ".join(reading.words_at(word[1:]) for word in spare if stem(word.key) in meaning):
                edits |= {word[1:]: gloss for word in lone if word.key in terms}
    return list(edits.items())
