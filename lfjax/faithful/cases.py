"""What is known of a source and a text: before training, as a case to learn from, and after it, as a verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from lfjax.forms.form import Form, Problem, Span


class Pair(NamedTuple):
    source: str
    text: str
    context: str = ""


class Case(NamedTuple):
    form: Form
    text: str
    faithful: bool | None
    """None where only its quality is known."""
    quality: float
    """What the margin loss ranks it by, within its list."""
    wrong_in_source: Sequence[Span] | None = None
    """The stretches of the plain form that the text lacks or has otherwise, or None if they are not known."""
    wrong_in_text: Sequence[Span] | None = None
    context: str = ""


class Verdict(NamedTuple):
    score: float
    log_odds: float
    """That the text is faithful, before calibration."""
    suspects: list[Problem]
    """What is wrong, if anything is. The likeliest comes first."""
    whole: bool
    """False if the pair was too long for the model to see all of it."""


def right(form: Form, text: str) -> Case:
    return Case(form, text, True, 1.0, (), ())


def wrong(
    form: Form, text: str, in_source: Sequence[Span] | None = None, in_text: Sequence[Span] | None = None
) -> Case:
    return Case(form, text, False, 0.0, in_source, in_text)


def span_of(words: str, text: str) -> list[Span] | None:
    start = text.find(words) if words else -1
    return [(start, start + len(words))] if start >= 0 else None
