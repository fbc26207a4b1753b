"""Mutations of a text: its source stays, and the text stops being faithful. Each knows how to undo itself."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import regex

from lfjax.forms import languages, word_edits
from lfjax.forms.cues import CUES
from lfjax.forms.dates import as_dates
from lfjax.forms.form import Form, Problem, Span, Value, splice
from lfjax.forms.mutation import is_too_long, spread_over_kinds
from lfjax.forms.numbers import CARDINALS, ORDINALS, as_number
from lfjax.forms.other_numbers import other_number
from lfjax.forms.phrases import detachable_phrases, phrase_group
from lfjax.forms.reading import Reading
from lfjax.forms.vocabulary import Replacements, Vocabulary
from lfjax.forms.word_edits import Edit
from lfjax.forms.words import content_stems, keys_of

_PAIRS = """
    highest/lowest largest/smallest biggest/smallest longest/shortest oldest/youngest earliest/latest maximum/minimum
    heaviest/lightest fastest/slowest best/worst higher/lower larger/smaller longer/shorter older/younger
    earlier/later cheaper/dearer above/below before/after ascending/descending increasing/decreasing male/female
    men/women north/south east/west northern/southern eastern/western preceded/followed prequel/sequel parent/child
    increased/decreased increase/decrease increases/decreases always/never cheap/expensive won/lost winner/loser
    winners/losers bought/sold birth/death arriving/departing good/bad
"""
_OPPOSED = regex.findall(r"(\w+)/(\w+)", _PAIRS)
_ANTONYMS = {second: first for first, second in _OPPOSED[::-1]} | dict(_OPPOSED)
_ANTONYMS |= {
    "more than": "less than", "greater than": "less than",
    "less than": "more than", "fewer than": "more than", "at least": "at most",
    "at most": "at least", "or more": "or less", "or less": "or more", "the most": "the least", "the least": "the most",
    "the fewest": "the most", "average": "total", "without": "with",
}  # fmt: skip
_ANTONYM = regex.compile(r"\b\L<words>\b", regex.IGNORECASE, words=list(_ANTONYMS))
_NOT = regex.compile(r"(?<=\b(?:is|are|was|were|do|does|did|has|have|had|will|could|should)) not\b(?! only| just)")
_COPULA = regex.compile(r"(?<=\w \w+ (?:is|are|was|were))(?= (?!not|no\b|never|there|also)\p{Ll})")
_SENTENCE_END = regex.compile(r"(?r)(?:[\s.?!,;:\u2026\u3002\uff1f\u061f\u06d4-]+[\"'\u2019\u201d]?){0,4}$")
_MAX_OPTIONS = 30


class TextMutation(NamedTuple):
    kind: str
    """Such as "antonym", "number" or "drop phrase"."""
    text: str
    """The mutated text."""
    span: Span
    """What the mutation wrote, in the mutated text. It is empty where words were only dropped."""
    original: str
    """What stood there. It is empty where words were only added."""
    problem: Problem

    def undone(self) -> str:
        return splice(self.text, (self.span, self.original))


def text_mutations(
    source: str,
    text: str,
    vocabulary: Vocabulary | None = None,
    *,
    count: int = 4,
    seed: int = 0,
    language: str | None = None,
) -> list[TextMutation]:
    """Up to `count` texts, each one edit from this faithful one, that are not faithful to the source."""
    form = languages.read(source, language)
    if is_too_long(form, text):
        return []
    reading, rng = Reading(text), random.Random(f"{seed} {text!a}")
    replacements = Replacements(form, vocabulary, rng)
    found = [(value, reading.find(value, whole=form.genre == "query")) for value in form.values[:_MAX_OPTIONS]]
    said = {span: value for value, span in reversed(found) if span and span[0] < span[1]}
    known = Reading(form.plain)
    kinds = [
        _antonyms(form, reading, said),
        _negations(form, reading),
        _numbers(reading, known, said, rng),
        _names(reading, known, said, replacements),
        _drops(form, reading, said),
        islice(_additions(reading, known, replacements), 2),
        islice(word_edits.qualifiers(form, reading, known, rng), 2),
        word_edits.other_words(form, reading, known, replacements),
        word_edits.exchanges(reading, said),
        word_edits.connectives(form, reading, said),
    ]
    texts = {text}

    def make(edit: Edit) -> TextMutation | None:
        mutated = splice(text, (edit.span, edit.new))
        if mutated in texts:
            return None
        texts.add(mutated)
        start, old = edit.span[0], reading.words_at(edit.span)
        if not old:
            problem = Problem("invented", "", edit.new.strip(", "))
        else:
            problem = Problem("changed" if edit.new else "missing", edit.part, edit.new.strip())
        return TextMutation(edit.kind, mutated, (start, start + len(edit.new)), old, problem)

    return spread_over_kinds([list(edits) for edits in kinds], make, count, rng)


def _antonyms(form: Form, reading: Reading, said: dict[Span, Value]) -> Iterator[Edit]:
    matches = list(_ANTONYM.finditer(reading.text))[:_MAX_OPTIONS] if reading.english else []
    for match in matches:
        old = match[0]
        if old.lower() not in _ANTONYMS or _is_idle(match, form):
            continue
        new = _ANTONYMS[old.lower()]
        parts = [part.text for part in form.parts if part.cue and CUES[part.cue].search(old)]
        for (start, end), value in said.items():
            compares = value.comparison.startswith(("<", ">")) and start - 15 <= match.end() <= end + 10
            if compares or start <= match.start() < end:
                parts.append(value.part)
        yield Edit("antonym", match.span(), new.capitalize() if old[0].isupper() else new, [*parts, ""][0])


def _is_idle(match: regex.Match[str], form: Form) -> bool:
    """Whether a word's opposite may fit the source as well: the highest rank, or "at least" before no number."""
    word, after = match[0].lower(), match.string[match.end() : match.end() + 20]
    if word == "at least" and not regex.match(r" (?:\W?\d|\L<numbers>\b)", after, numbers=list(CARDINALS)):
        return True
    return bool(regex.match(r" (?:rank|of\b(?<=most of)|all\b|known)", after))


def _negations(form: Form, reading: Reading) -> Iterator[Edit]:
    text = reading.text
    # "Isn't it odd?" asks the same as "Is it odd?".
    if not reading.english or (form.genre != "query" and "?" in text):
        return
    negated = [part.text for part in form.parts if part.cue == "not" or part.text.startswith("not ")]
    for match in list(_NOT.finditer(text))[:_MAX_OPTIONS]:
        yield Edit("negation", match.span(), "", [*negated, ""][0])
    if not CUES["not"].search(text):
        for match in list(_COPULA.finditer(text))[:_MAX_OPTIONS]:
            if not regex.match(r" (?:the|all|its|their)\b", text[match.end() :]) or form.genre != "query":
                yield Edit("negation", match.span(), " not")


def _numbers(reading: Reading, known: Reading, said: dict[Span, Value], rng: random.Random) -> Iterator[Edit]:
    for number in reading.numbers[:_MAX_OPTIONS]:
        span = number.start, number.end
        parts = [value.part for (start, end), value in said.items() if start <= number.start < end]
        old = reading.words_at(span)
        if not parts or (number.vague and old.lower() not in ORDINALS):
            continue
        new = _other_word(old.lower(), rng) if number.spelt else other_number(old, rng)
        if new and not known.find(Value(new, "")):
            yield Edit("number", span, new.capitalize() if old[0].isupper() else new, parts[0])


def _other_word(word: str, rng: random.Random) -> str:
    """A near number word of the same sort, but not the next. Empty for a number of several words."""
    words = ORDINALS if word in ORDINALS else CARDINALS
    if word not in words:
        return ""
    others = [other for other in words if words[other] > 1 and abs(words[other] - words[word]) > 1]
    return rng.choice(sorted(others, key=lambda other: abs(words[other] - words[word]))[:3])


def _names(reading: Reading, known: Reading, said: dict[Span, Value], replacements: Replacements) -> Iterator[Edit]:
    for span, value in said.items():
        old = reading.words_at(span)
        # Only a name that the text gives whole, so that no half of it stays behind.
        if as_number(value.text) is not None or as_dates(value.text) or keys_of(old) != keys_of(value.text):
            continue
        for new in replacements.values(old, f"said of {value.name}", "said")[:2]:
            if len(old) > 1 and not reading.names.find(new, whole=False) and not known.names.find(new, whole=False):
                yield Edit("name", span, new, value.part)


def _drops(form: Form, reading: Reading, said: dict[Span, Value]) -> Iterator[Edit]:
    """Only a phrase that alone says a value, a column or a concept of the source. Any other may be filler."""
    text = reading.text
    for start, end in detachable_phrases(text)[:_MAX_OPTIONS]:
        phrase, rest = text[start:end], Reading(splice(text, ((start, end), "")))
        if len(rest.names.words) < 3:
            continue
        values = [value for span, value in said.items() if start <= span[0] and span[1] <= end]
        values = [
            value for value in values if value.text not in ("0", "1") and (value.required or form.genre != "query")
        ]
        lost = [value.part for value in values if not rest.find(value, whole=False)]
        lost_stems = content_stems(phrase) - rest.names.stems
        for part in form.parts[:_MAX_OPTIONS]:
            is_listed = part.kind == "column" and not part.cue and phrase.startswith((",", " and"))
            stems = content_stems(part.name if is_listed else part.text)
            if (is_listed or (part.kind, form.language) == ("concept", "amr")) and stems and stems <= lost_stems:
                lost.append(part.text)
        # A translation must say all of its source, and three telling words are no filler.
        if lost or (form.genre == "sentence" and len(lost_stems) >= 3):
            yield Edit("drop phrase", (start, end), "", [*lost, ""][0])


def _additions(reading: Reading, known: Reading, replacements: Replacements) -> Iterator[Edit]:
    """A phrase from another pair's text, whose telling words neither this text nor its source has."""
    ending = _SENTENCE_END.search(reading.text)
    end = ending.start() if ending else len(reading.text)
    for term in replacements.draw(phrase_group(reading)) if end else []:
        telling, _, phrase = term.partition("\t")
        if not any(one.find(Value(telling, ""), whole=False) for one in (reading, known)):
            yield Edit("add phrase", (end, end), phrase)
