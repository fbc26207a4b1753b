"""A source's shape: how it is built, whatever it names. Sources of one shape are worded in one way."""

import zlib

import regex

from lfjax.forms.languages import likely_language, read
from lfjax.forms.words import split_name, word_set

_VALUE = regex.compile(r"""'[^']*+'|"[^"]*+"|(?<![\w?])\d++(?:\.\d++)?""")
_TOKEN = regex.compile(r"[\w.]++|[<>!=]++|\S")
_CLAUSES = word_set("select from where group having order limit union intersect except")
_KEYWORDS = _CLAUSES | word_set("""
    and or not in like between is null exists distinct asc desc join case count sum avg min max
    with insert update delete
""")
_ALIASES_AND_JOIN_KEYS = regex.compile(r"\bas \w+|\b(?:on|and) \w+\.\w+ *= *\w+\.\w+", regex.IGNORECASE)


def shape(source: str) -> str:
    """Terms to search by. Whole training sets pass through here, so no query is parsed."""
    language = likely_language(source)
    if language == "sql":
        return _sql_shape(source)
    if language in ("triples", "attributes") and (form := read(source)).language == language:
        return " ".join([f"parts{len(form.parts)}", *sorted(part.name for part in form.parts)])
    return source  # the names in a graph or a bracketed form are its shape


def _sql_shape(source: str) -> str:
    tokens = _TOKEN.findall(_ALIASES_AND_JOIN_KEYS.sub("", _VALUE.sub("?", source)))
    clauses: list[list[str]] = [[]]
    names = set()
    for token in tokens:
        if token.lower() in _CLAUSES:
            clauses.append([])
        if token[0].isalpha() and token.lower() not in _KEYWORDS:
            names.update(split_name(token.rpartition(".")[2]).split())
            clauses[-1].append("name")
        elif token != ";":
            clauses[-1].append(token.lower())
    terms = [f"shape{zlib.crc32(str(some).encode())}" for some in (clauses, *filter(None, clauses))]
    # Names are rarer than shapes, and would otherwise outweigh them.
    return " ".join(3 * terms + sorted(names))
