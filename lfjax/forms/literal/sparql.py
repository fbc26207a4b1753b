"""SPARQL whose triples form a tree round one variable, as a question."""

import re
from typing import NamedTuple

from lfjax.forms.literal.english import Unsayable, capitalised, indefinite, joined, listed, phrase
from lfjax.forms.literal.facts import noun_of, verb_of
from lfjax.forms.sparql import _TYPE, Fact, _fact, _is_variable, _tokens, _triples, _word, read
from lfjax.forms.words import split_name

# The whole query, once each of its triples' terms is a T.
_SHAPE = re.compile(
    r"(?:ask|select (?:distinct )?(?P<answer>[?$]\w+)|select count \( \* \)"
    r"|select \( count \( distinct (?P<counted>[?$]\w+) \) as [?$]\w+ \)) (?:where )?\{ (?:[T.;,] )+\}"
)
_ADJECTIVES = ("nationality is", "gender is")
_VERBS = {
    "wrote": "wrote", "art direction by": "had art direction by", "cinematography by": "had cinematography by",
    "same gender as": "has the same gender as", "same nationality as": "has the same nationality as",
}  # fmt: skip


class Description(NamedTuple):
    """What the triples say of a variable."""

    noun: str
    predicates: list[str]
    """Those that have it as their subject: "edited M0"."""
    clauses: list[str]
    """The others: "that M1 edited", or "whose director is M2"."""

    def relative(self) -> str:
        return joined([f"that {listed(self.predicates)}", *self.clauses] if self.predicates else self.clauses)

    def some(self, bracketed: bool = False) -> str:
        noun, relative = "someone or something" if self.noun == "thing" else indefinite(self.noun), self.relative()
        return phrase(noun, f"({relative})" if bracketed and relative else relative)


def render(source: str) -> str:
    tokens, form = _tokens(source), read(source)
    triples = _triples(tokens)
    starts = {token.start() for triple in triples for token in triple}
    shape = _SHAPE.fullmatch(" ".join("T" if token.start() in starts else token[0].lower() for token in tokens))
    facts = list(dict.fromkeys(map(_fact, triples)))
    has_path = any(re.search(r"^[?$^]|[/|+*]", re.sub("<.*?>", "", relation)) for _, relation, _ in facts)
    if not shape or not facts or form.opaque or has_path:
        raise Unsayable("more than triples with plain names")
    variables = [term for fact in facts for term in fact if _is_variable(term)]
    asked = shape["answer"] or shape["counted"]
    if asked:
        root = next((variable for variable in variables if variable.lower() == asked), None)
        if root is None:
            raise Unsayable("an answer that no triple has")
        text = _request(_describe(root, facts, set()), counts=bool(shape["counted"]))
    elif form.plain.startswith("whether"):
        questions = [f"is it true that {statements}"] if (statements := _statements(facts)) else []
        questions += [f"is there {_describe(variable, facts, set()).some()}" for variable in variables[:1]]
        text = capitalised(", and ".join(questions)) + "?"
    else:
        raise Unsayable("a count of all matches")
    if facts:
        raise Unsayable("triples that are not tied to the answer")
    return text


def _request(answer: Description, counts: bool) -> str:
    if counts or answer.clauses or not answer.predicates:
        return (
            phrase(
                "Count" if counts else "Name",
                "everything" if answer.noun == "thing" else f"every {answer.noun}",
                answer.relative(),
            )
            + "."
        )
    subject = {"thing": "What", "person": "Who"}.get(answer.noun, f"Which {answer.noun}")
    return f"{subject} {listed(answer.predicates)}?"


def _verb(relation: str) -> str | None:
    words = split_name(_word(relation))
    if words in _VERBS or re.fullmatch(r"(?:\w+ )?\w+[^e]ed", words):
        return _VERBS.get(words, words)
    verb = verb_of(words)
    return f"is {indefinite(words)}" if verb == f"is the {words}" else verb


def _predicate(relations: list[str], thing: str) -> str:
    """What relations say of their subject: "wrote and directed M1"."""
    if len(relations) > 1 and any(relation in _TYPE or _word(relation) in _ADJECTIVES for relation in relations):
        raise Unsayable("a kind that is also a thing")
    if relations[0] in _TYPE:
        return f"is {indefinite(split_name(thing))}"
    if _word(relations[0]) in _ADJECTIVES:
        return f"is {thing}"
    verbs = [_verb(relation) or f"has the {noun_of(split_name(_word(relation)))}" for relation in relations]
    if all(re.fullmatch("was .* by", verb) for verb in verbs):
        return phrase("was", listed(verb.removeprefix("was ").removesuffix(" by") for verb in verbs), "by", thing)
    return phrase(listed(verbs), thing)


def _statements(facts: list[Fact]) -> str:
    """Takes the facts that have no variable out of the list, and says them."""
    relations: dict[str, dict[str, list[str]]] = {}
    for fact in [fact for fact in facts if not any(map(_is_variable, fact))]:
        facts.remove(fact)
        relations.setdefault(fact[0], {}).setdefault(fact[2], []).append(fact[1])
    return ", and that ".join(
        f"{_word(subject)} {listed(_predicate(names, _word(thing)) for thing, names in things.items())}"
        for subject, things in relations.items()
    )


def _describe(variable: str, facts: list[Fact], seen: set[str]) -> Description:
    """Takes a variable's facts out of the list, and says them."""
    if variable in seen:
        raise Unsayable("a cycle")
    seen.add(variable)
    adjectives, kinds = [], []
    neighbours: dict[tuple[str, bool], list[str]] = {}
    for subject, relation, thing in [fact for fact in facts if variable in fact]:
        facts.remove((subject, relation, thing))
        if relation in _TYPE or _word(relation) in _ADJECTIVES:
            if _is_variable(thing):
                raise Unsayable("a kind that is unknown")
            kinds += [split_name(_word(thing))] if relation in _TYPE else []
            adjectives += [] if relation in _TYPE else [_word(thing)]
        else:
            is_subject = subject == variable
            neighbours.setdefault((thing if is_subject else subject, is_subject), []).append(relation)

    # Neighbours with the same relations share their words: "edited M0 and M1".
    objects: dict[tuple[str, ...], list[str]] = {}
    predicates, clauses = [], []
    for (other, is_subject), relations in neighbours.items():
        name = _word(other)
        if _is_variable(other):
            # Brackets keep the neighbour's clauses from running into this variable's.
            name = _describe(other, facts, seen).some(bracketed=len(neighbours) > 1 or not is_subject)
        nouns = listed(noun_of(split_name(_word(relation))) for relation in relations)
        if not any(map(_verb, relations)) and is_subject:
            clauses.append(f"whose {nouns} is {name}")
        elif is_subject:
            objects.setdefault(tuple(relations), []).append(name)
        elif any(map(_verb, relations)):
            clauses.append(f"that {name} {_predicate(relations, '')}")
        else:
            predicates.append(f"is the {nouns} of {name}")
    predicates += [_predicate(list(relations), listed(names)) for relations, names in objects.items()]
    kinds = [kind for kind in kinds if kind != "person"] or kinds or ["person" if adjectives else "thing"]
    return Description(phrase(listed(adjectives or [""]), listed(kinds)), predicates, clauses)
