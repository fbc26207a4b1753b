"""GeoQuery (Zelle and Mooney, 1996) as FunQL, spelt as in the reranking paper's prompts."""

import json
import re
from dataclasses import dataclass
from xml.etree import ElementTree

from lfjax.data.public.files import public_file
from lfjax.data.rows import Row

_KINDS = {"capital", "city", "lake", "major", "mountain", "place", "river", "state"}
_ENTITIES = {"cityid", "countryid", "placeid", "riverid", "stateid"}
_USA = ("continental us", "united states", "america", "country", "usa", "us")


@dataclass(frozen=True)
class Term:
    name: str
    arguments: tuple["Term", ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ( {' , '.join(map(str, self.arguments))} )" if self.arguments else self.name


def load(split_name: str) -> dict[str, list[Row]]:
    examples = ElementTree.parse(public_file("geoquery/geography-multilingual.xml")).getroot()
    by_id = {int(example.attrib["id"]): example for example in examples}
    splits = json.loads(public_file(f"geoquery/splits/{split_name}.json").read_text("utf-8"))

    def row(number: int) -> Row:
        question, funql = (by_id[number].findtext(tag, "") for tag in ("nl[@lang='en']", "mrl[@lang='geo-funql']"))
        source, reference = respell(funql, question)
        return Row(id=str(number), source=source, references=[reference])

    return {split: [row(number) for number in numbers] for split, numbers in splits.items()}


def respell(funql: str, question: str) -> tuple[str, str]:
    """A pair in the paper's spelling, with each entity that the question names hidden as m0, m1, ..."""
    question = " ".join(question.lower().split()).rstrip("?. ").replace(" '", "")
    tokens = [token.strip() for token in re.split(r"([(),])", funql.replace("'", "")) if token.strip()]
    term = _parse(tokens[::-1])
    hidden: dict[str, str] = {}
    # Longest first, so that "virginia" does not take a part of "west virginia".
    for name in sorted(dict.fromkeys(_entity_names(term)), key=len, reverse=True):
        spellings = "|".join(map(re.escape, _USA if name == "usa" else (name,)))
        # In "give us" and "tell us" the word is no country.
        question, found = re.subn(rf"(?<!give )(?<!tell )\b({spellings})\b", f"m{len(hidden)}", question)
        if found:
            hidden[name] = f"m{len(hidden)}"
    return str(_rewrite(term, hidden)), question


def _parse(stack: list[str]) -> Term:
    name, arguments = stack.pop(), []
    if stack and stack[-1] == "(":
        while stack.pop() != ")":
            arguments.append(_parse(stack))
    return Term(name, tuple(arguments))


def _entity_names(term: Term) -> list[str]:
    if term.name in _ENTITIES:
        return [term.arguments[0].name]
    return [name for argument in term.arguments for name in _entity_names(argument)]


def _rewrite(term: Term, hidden: dict[str, str]) -> Term:
    name, arguments = term.name, term.arguments
    if not arguments:
        return term
    first = arguments[0]
    if name in _ENTITIES:
        return Term(hidden[first.name]) if first.name in hidden else term
    if name in _KINDS:
        return Term(name) if first.name == "all" else Term("intersection", (Term(name), _rewrite(first, hidden)))
    if name in ("largest_one", "smallest_one"):
        arguments = (Term(first.name), *first.arguments)
    elif name in ("most", "fewest"):
        relation = first.arguments[0]
        arguments = (Term(first.name), Term(relation.name), *relation.arguments)
    return Term(name, tuple(_rewrite(argument, hidden) for argument in arguments))
