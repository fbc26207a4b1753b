"""The table of source languages, and telling which one a source is in."""

import functools
import importlib
import logging
from collections.abc import Collection, Iterator
from typing import NamedTuple

import regex

from lfjax.errors import UserError, suggest
from lfjax.forms.form import Change, Form
from lfjax.forms.vocabulary import Replacements

logger = logging.getLogger(__name__)


class Language(NamedTuple):
    opening: str
    """How its sources start. The module's `read` has the last word, and raises if the source is not its own."""
    module: str
    """Has `read(source)` and `changes(source, replacements)`. It is imported at first use, with its parser."""


_COMMENTS = r"(?:\s|(?:--|#).*+|/\*(?s:.*?)\*/)*+"
# In order of trial. "Select one from each" parses as SQL, so a keyword in a sentence's case needs more evidence.
LANGUAGES = {
    "sparql": Language(rf"(?i){_COMMENTS}(?:prefix|base|select|ask)\b[^{{'\"]*+\{{", "sparql"),
    "sql": Language(
        rf"{_COMMENTS}[(\s]*+(?!\p{{Lu}}\p{{Ll}}[^*=<>(_]*+$)(?i:select|with|insert|update|delete)\b", "sql"
    ),
    "amr": Language(rf"{_COMMENTS}\(\s*[^\s()/]+\s*/", "amr"),
    "triples": Language(r"[^|\n]*+\|[^|\n]*+\||\s*<[SH]>|\s*\([^,()]+,[^,()]+,", "triples"),
    "attributes": Language(r"[^=\[]*+[=\[]", "attributes"),
    "brackets": Language(r"\s*(?:[\w.:$-]+\(|[\p{Ll}_][\w.:$-]* \( )", "brackets"),
    "text": Language("", "sentence"),
}
FALLBACK = "text"
# Beyond these a parser may take seconds, or run out of stack.
MAX_PARSED_CHARACTERS = 20_000
MAX_DEPTH = 40


@functools.lru_cache(maxsize=1024)
def read(source: str, language: str | None = None) -> Form:
    """A source's plain form, parts and values. One that its language cannot read is taken as a sentence."""
    if language is not None and language not in LANGUAGES:
        raise UserError(f"There is no source language {language!r}. {suggest(language, LANGUAGES)}")
    if len(source) <= MAX_PARSED_CHARACTERS and _depth(source) <= MAX_DEPTH:
        for name in [language] if language else LANGUAGES:
            if name == FALLBACK or not (language or regex.match(LANGUAGES[name].opening, source)):
                continue
            module = importlib.import_module(f"lfjax.forms.{LANGUAGES[name].module}")
            try:
                return module.read(source)
            except Exception:  # Parsers raise many things on text that is not theirs.
                logger.debug("A source is not %s.", name, exc_info=True)
    return importlib.import_module(f"lfjax.forms.{LANGUAGES[FALLBACK].module}").read(source)


def likely_language(source: str) -> str:
    """By its opening alone, which is far quicker than reading it."""
    return next(name for name, language in LANGUAGES.items() if regex.match(language.opening, source))


def may_be_in(source: str, languages: Collection[str], language: str | None = None) -> bool:
    """Whether a source is read as one of these languages, or opens as one does and its parser refused it."""
    found = read(source, language).language
    if found != FALLBACK or FALLBACK in languages:
        return found in languages
    return any(regex.match(LANGUAGES[name].opening, source) for name in languages)


def changes(source: str, form: Form, replacements: Replacements) -> Iterator[Change]:
    module = importlib.import_module(f"lfjax.forms.{LANGUAGES[form.language].module}")
    return module.changes(source, replacements)


def _depth(source: str) -> int:
    depth = deepest = 0
    for bracket in regex.findall(r"[()\[\]]", source):
        depth = depth + 1 if bracket in "([" else max(depth - 1, 0)
        deepest = max(deepest, depth)
    return deepest
