"""Phrases that can be taken out of a text, or put at the end of another, and leave it readable."""

from collections.abc import Collection, Iterator

import regex

from lfjax.forms.form import Form, Part, Span
from lfjax.forms.reading import Reading
from lfjax.forms.words import Word, content_stems, stem

_PREPOSITIONS = "in|at|on|from|with|by|for|after|before|between|under|over|since|during|near"
_RELATIVES = "who|whose|which|that|where|when|named|called"
# A full stop or a comma inside a number or a date ends nothing.
_END = r"(?:\s*[.?!;:](?=\s|$)|\s*,(?= \D)|\s*$|(?= (?:and|but|or) )|[\u3002\uff0c\u060c\u06d4])"
_BODY = r"(?:[^.?!;:,()]|[.,:](?=\S)|,(?= \d)){2,80}?"
_PHRASES = [
    regex.compile(
        rf"(?<=\w)(?<!ed|born|\b(?:is|are|was|were|and|or|which|that)) (?:{_PREPOSITIONS}) {_BODY}(?={_END})"
    ),
    regex.compile(rf"(?<=\w)(?<!\b(?:{_PREPOSITIONS}|of|and|or)),? (?:{_RELATIVES}) {_BODY}(?={_END})"),
    regex.compile(rf"(?<=\w),? (?:and|or|but) {_BODY}(?={_END}| (?:of|for) (?:all|the|each|every) )"),
    regex.compile(rf"(?<=\w) ?[,\uff0c\u060c](?!\d| \d) ?{_BODY}(?={_END})"),
    regex.compile(rf"(?<=[.?!]) \p{{Lu}}(?:{_BODY}|,)+?[.?!](?=\s*$| \p{{Lu}})(?<=\p{{Ll}}{{2}}[.?!].*|\d.)"),
]
_UNTELLING = content_stems("name number count total list data details information type code")
_SHORT_CLAUSE = regex.compile(r" (?:for each|in each|that|who|with|and (?:the|their|its))(?: \w+){1,4}")
_OPENS_WITH_PREPOSITION = regex.compile(rf" (?:{_PREPOSITIONS}) ")


def detachable_phrases(text: str) -> list[Span]:
    """Prepositional phrases, relative clauses and items of lists, each with the space or comma before it."""
    return sorted({match.span() for phrase in _PHRASES for match in phrase.finditer(text, overlapped=True)})


def phrase_group(reading: Reading) -> str:
    return "phrase" if reading.english else "foreign phrase"


def naming_words(form: Form, reading: Reading, kinds: Collection[str]) -> Iterator[tuple[Word, Part]]:
    """The words of an English text that name its source's parts of these kinds, and that are no part of a value."""
    in_values = content_stems(" ".join(value.text for value in form.values)) | _UNTELLING
    parts: dict[str, Part] = {}
    for part in form.parts if reading.english and form.genre != "sentence" else ():
        for own in content_stems(part.name or part.text) - in_values if part.kind in kinds else ():
            parts.setdefault(own, part)
    for word in reading.names.words:
        if stem(word.key) in parts and len(word.key) > 3 and reading.words_at(word[1:]) == word.key:
            yield word, parts[stem(word.key)]


def word_group(word: Word) -> str:
    """Words of one group can stand in each other's place."""
    return next((f"word in {ending}" for ending in ("s", "ed", "ing") if word.key.endswith(ending)), "word")


def text_terms(form: Form, reading: Reading) -> Iterator[tuple[str, str]]:
    """For a vocabulary: a text's words for its source's parts and names, and its short phrases."""
    text = reading.text
    clauses = [span for span in detachable_phrases(text) if _SHORT_CLAUSE.fullmatch(text, *span)]
    for word, _ in naming_words(form, reading, ("table", "column", "concept", "fact")):
        yield word_group(word), word.key
        for start, end in clauses:
            if start <= word.start < end:
                yield phrase_group(reading), f"{word.key}\t{text[start:end]}"
    phrases = [span for span in detachable_phrases(text) if _is_portable(text[slice(*span)], reading.english)]
    for value in form.values[:30]:
        span = reading.find(value)
        if span is None or span[1] - span[0] < 2 or value.text in ("0", "1"):
            continue
        words = reading.words_at(span)
        if words.casefold() == value.text.casefold() and words[0].isalpha():
            yield from ((f"said of {value.name}", words), ("said", words))
        for start, end in phrases:
            if start <= span[0] and span[1] <= end:
                yield phrase_group(reading), f"{words}\t{text[start:end]}"
    if form.genre == "sentence" or form.language == "amr":
        for phrase in (text[start:end] for start, end in phrases):
            if len(content_stems(phrase)) >= 2:
                yield phrase_group(reading), f"{phrase.strip()}\t{phrase}"


def _is_portable(phrase: str, english: bool) -> bool:
    if "\t" in phrase or phrase.count('"') % 2:
        return False
    return len(phrase.split()) <= 6 and bool(_OPENS_WITH_PREPOSITION.match(phrase)) if english else len(phrase) <= 60
