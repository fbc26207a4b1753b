"""The nouns for tables and columns, and what a column's name tells of it."""

import re

from lfjax.forms.literal.english import MEASURE_DONE, PREPOSITIONS, UNCOUNTABLE, Unsayable, singular
from lfjax.forms.words import split_name

_ABBREVIATIONS = {
    "fname": "first name", "firstname": "first name", "lname": "last name", "lastname": "last name",
    "dept": "department", "emp": "employee", "cust": "customer", "qty": "quantity", "amt": "amount",
    "addr": "address", "dob": "date of birth", "num": "number", "stu": "student", "desc": "description",
}  # fmt: skip
_NO_NOUN = re.compile(rf"^(?:is|has|have|if|can|how|on|in)\b|\b(?:{'|'.join(sorted(PREPOSITIONS))}|yn|\w+[^e ]ed)$")
_KEY_ENDING = re.compile(r" ?(?:id|code|key|\bno|number)$")


def words_of(name: str) -> str:
    if not (words := split_name(name).split()):
        raise Unsayable("a name with no words")
    return _ABBREVIATIONS.get("".join(words)) or " ".join(_ABBREVIATIONS.get(word, word) for word in words)


def table_noun(name: str) -> str:
    words = re.sub(r"^(?:tbl|ref|dim|fct|stg) ", "", words_of(name))
    if _NO_NOUN.search(words) or re.fullmatch(
        r"take|teache|write|enroll|prescribe|undergoe|\w", words.removesuffix("s")
    ):
        return f'"{words}" record'
    if words.endswith(("staff", "faculty")):
        return f"{words} member"
    return f"{words} record" if words.split()[-1] in UNCOUNTABLE else singular(words)


def column_noun(name: str) -> str:
    words = re.sub(r"(?<=ed) at$", " time", re.sub(r"(?<=ed) on$", " date", words_of(name)))
    return f'"{words}" value' if _NO_NOUN.search(words) and not MEASURE_DONE.search(words) else words


def key_stem(name: str) -> str:
    """What a key's name says that it identifies: "winner" for winner_id."""
    return _KEY_ENDING.sub("", words_of(name))


def is_key_name(name: str) -> bool:
    return key_stem(name) != words_of(name) and not re.search("zip|post|phone", name, re.IGNORECASE)


def names_table(stem: str, noun: str) -> bool:
    return singular(stem).replace(" ", "") == re.sub(r" record$| member$| ", "", noun)


def shortens_table(stem: str, noun: str) -> bool:
    noun = re.sub(r" record$| member$", "", noun)
    return bool(stem) and " " not in noun and noun.startswith(stem)


def is_own_key(name: str, noun: str) -> bool:
    stem = key_stem(name)
    return stem != words_of(name) and (words_of(name) == "id" or names_table(stem, noun))
