"""Edits of a word or two in an English text, after which it reads as well as before and means something else."""

import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

import regex

from lfjax.forms.form import Form, Span, Value
from lfjax.forms.numbers import as_number
from lfjax.forms.phrases import naming_words, word_group
from lfjax.forms.reading import Reading
from lfjax.forms.vocabulary import Replacements, may_mean_the_same
from lfjax.forms.words import stem, word_set

# Each narrows what a noun stands for, whatever the noun.
_QUALIFIERS = sorted(word_set("""
    active inactive new former retired foreign local domestic international private public senior junior small large
    young old female male cancelled approved rejected pending completed failed unpaid overdue premium free expensive
    cheap popular rare famous verified certified licensed temporary permanent part-time full-time online remote urban
    rural weekend overnight urgent damaged lost closed expired recent early late modern historic electric successful
    award-winning professional amateur independent northern southern European Asian American annual monthly daily
"""))  # fmt: skip
_BEFORE_A_NOUN = regex.compile(r"(?i)(?r)\b(?:the|of|all|each|every|many|which|for|with|by|from|any) $")
_CONNECTIVE = regex.compile(r"\b(?:and|or)\b")
_MOST_VALUES = 8


class Edit(NamedTuple):
    kind: str
    span: Span
    new: str
    part: str = ""


def qualifiers(form: Form, reading: Reading, known: Reading, rng: random.Random) -> Iterator[Edit]:
    """As when "the boats" become "the damaged boats"."""
    named = [word for word, _ in naming_words(form, reading, ("table", "concept", "fact"))]
    for word in rng.sample(named, len(named)):
        qualifier = rng.choice(_QUALIFIERS)
        is_new = not any(side.names.has_prefix_of(qualifier.lower()) for side in (reading, known))
        if is_new and _BEFORE_A_NOUN.search(reading.text, max(0, word.start - 8), word.start):
            yield Edit("qualifier", (word.start, word.start), f"{qualifier} ")


def other_words(form: Form, reading: Reading, known: Reading, replacements: Replacements) -> Iterator[Edit]:
    """The only word for a column, a table or a relation gives way to one for something else."""
    stems = [stem(word.key) for word in reading.names.words]
    for word, part in naming_words(form, reading, ("table", "column", "condition", "concept", "fact", "order")):
        if stems.count(stem(word.key)) == 1:
            others = (new for new in replacements.draw(word_group(word)) if not may_mean_the_same(word.key, new))
            if new := next((new for new in others if stem(new) not in {*known.names.stems, *stems}), None):
                yield Edit("word", (word.start, word.end), new, part.text)


def exchanges(reading: Reading, said: dict[Span, Value]) -> Iterator[Edit]:
    """Two values of different columns or relations change places."""
    for (first, one), (second, other) in itertools.combinations(sorted(said.items())[:_MOST_VALUES], 2):
        left, between, right = (reading.words_at(span) for span in (first, (first[1], second[0]), second))
        alike = (as_number(one.text) is None) == (as_number(other.text) is None)
        # With no words of their own between them, as in "Oslo, Norway", nothing says which is which.
        if alike and one.name and other.name and not may_mean_the_same(one.name, other.name) and len(between) > 5:
            yield Edit("exchange", (first[0], second[1]), right + between + left, one.part)


def connectives(form: Form, reading: Reading, said: dict[Span, Value]) -> Iterator[Edit]:
    """An "and" for an "or", or the reverse, between conditions on different columns."""
    for (first, one), (second, other) in itertools.pairwise(sorted(said.items())[:_MOST_VALUES]):
        found = list(_CONNECTIVE.finditer(reading.text, first[1], max(first[1], second[0])))
        if form.genre == "query" and one.name != other.name and len(found) == 1:
            old, new = found[0][0], "or" if found[0][0] == "and" else "and"
            if f"{one.part} {old} {other.part}" in form.plain or f"{other.part} {old} {one.part}" in form.plain:
                yield Edit("connective", found[0].span(), new, other.part)
