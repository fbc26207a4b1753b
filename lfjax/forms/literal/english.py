"""The English that renderings share: plurals, articles, lists, and clauses whose scope is plain."""

import re
from collections.abc import Iterable

from lfjax.forms.words import word_set

_IRREGULAR = {
    "person": "people", "child": "children", "man": "men", "woman": "women", "analysis": "analyses", "quiz": "quizzes",
    "diagnosis": "diagnoses", "shelf": "shelves", "hero": "heroes", "movie": "movies", "calorie": "calories",
    "cookie": "cookies", "bus": "buses", "status": "statuses", "campus": "campuses", "bonus": "bonuses",
    "alias": "aliases", "series": "series", "species": "species", "aircraft": "aircraft", "cache": "caches",
}  # fmt: skip
_SINGULARS = {many: one for one, many in _IRREGULAR.items()}
PREPOSITIONS = word_set("of in on at by to for from with per as")
UNCOUNTABLE = word_set("""
    data info information weather staff faculty equipment history inventory music furniture software news feedback
    research attendance money stock
""")
# Such as "amount settled" or "year opened".
MEASURE_DONE = re.compile(r"\b(?:amount|year|date|time|hour|day|number|point|unit)s? \w+ed$")
_QUOTED = re.compile(r'"[^"]*"')
_INNER_CLAUSE = re.compile(r' (?:whose|that|with(?! ")|where|among|(?:and|or) the)\b')


class Unsayable(Exception):
    """The source has something that the rules cannot say surely right."""


def _around_head(noun: str) -> tuple[str, str, str]:
    """A noun phrase cut round the word that takes the plural: "date" in "date of birth"."""
    words = noun.split(" ")
    ends = [place for place, word in enumerate(words) if place and word in PREPOSITIONS and '"' not in noun]
    head = min(ends, default=len(words) - 1 if MEASURE_DONE.search(noun) else len(words)) - 1
    return " ".join([*words[:head], ""]), words[head], " ".join(["", *words[head + 1 :]])


def singular(noun: str) -> str:
    before, word, after = _around_head(noun)
    if word in _SINGULARS:
        word = _SINGULARS[word]
    elif re.search(r"\w\wies$", word):
        word = word[:-3] + "y"
    elif re.search(r"(?:ss|x|ch|sh)es$", word):
        word = word[:-2]
    elif re.search(r"\w[^siu]s$", word) and word not in _IRREGULAR and word not in UNCOUNTABLE:
        word = word[:-1]
    return before + word + after


def plural(noun: str) -> str:
    before, word, after = _around_head(noun)
    if singular(word) != word or word in UNCOUNTABLE or not word[-1:].isalpha():
        return noun
    if word in _IRREGULAR:
        word = _IRREGULAR[word]
    elif re.search(r"[^aeiou]y$", word):
        word = word[:-1] + "ies"
    else:
        word += "es" if re.search(r"(?:s|x|ch|sh)$", word) else "s"
    return before + word + after


def indefinite(noun: str) -> str:
    has_vowel_sound = re.match(r'(?i)"?(?!uni|us[aeu]|ur[il]|ut[ci]|eu|one\b)(?:[aeiou]|hour|hono)', noun)
    return f"{'an' if has_vowel_sound else 'a'} {noun}"


def listed(items: Iterable[str], word: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {word} {last}" if others else last


def has_wide_comma(clause: str) -> bool:
    return bool(re.search(r", (?:and|or|where) ", _QUOTED.sub("", clause)))


def joined(clauses: list[str], word: str = "and") -> str:
    """Clauses that hold clauses go last, and commas then mark the wider scope. A third level has no mark left."""
    if len(clauses) > 1 and any(map(has_wide_comma, clauses)):
        raise Unsayable("clauses nested three deep")
    nested = [clause for clause in clauses if _INNER_CLAUSE.search(_QUOTED.sub('""', clause))]
    simple = [clause for clause in clauses if clause not in nested]
    return (f", {word} " if nested else f" {word} ").join(simple + nested)


def phrase(*pieces: str) -> str:
    return " ".join(filter(None, pieces))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
