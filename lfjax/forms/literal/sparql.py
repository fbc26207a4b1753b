"""SPARQL whose triples form a tree round one variable, as a question."""

import re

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
    questions = []
    if asked:
        root = next((variable for variable in variables if variable.lower() == asked), asked)
        noun, clauses = _describe(root, facts, set())
        if not clauses and noun == "thing":
            raise Unsayable("an answer that no triple has")
        if shape["counted"]:
            questions.append(phrase("how many different things are", indefinite(noun), clauses))
        elif clauses.startswith("that ") and " that " not in clauses and not re.match(r"that [A-Z]", clauses):
            questions.append(f"{'what' if noun == 'thing' else f'which {noun}'} {clauses.removeprefix('that ')}")
        else:
            questions.append(phrase("who is" if noun == "person" else "what is", indefinite(noun), clauses))
    elif not form.plain.startswith("whether"):
        raise Unsayable("a count of all matches")
    else:
        if statements := _statements(facts):
            questions.append(f"is it true that {statements}")
        if variables:
            noun, clauses = _describe(variables[0], facts, set())
            questions.append(phrase("is there", _some(noun), clauses))
    if facts:
        raise Unsayable("triples that are not tied to the answer")
    return capitalised(", and ".join(questions)) + "?"


def _some(noun: str) -> str:
    return "someone or something" if noun == "thing" else indefinite(noun)


def _verb(relation: str) -> str | None:
    words = split_name(_word(relation))
    if words in _VERBS or re.fullmatch(r"(?:\w+ )?\w+[^e]ed", words):
        return _VERBS.get(words, words)
    verb = verb_of(words)
    return f"is {indefinite(words)}" if verb == f"is the {words}" else verb


def _predicate(relations: list[str], thing: str) -> str:
    """What relations say of their subject: "wrote and directed M1"."""
    if relations[0] in _TYPE:
        return f"is {indefinite(split_name(thing))}"
    if _word(relations[0]) in _ADJECTIVES:
        return f"is {thing}"
    verbs = [_verb(relation) or f"has the {noun_of(split_name(_word(relation)))}" for relation in relations]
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


def _describe(variable: str, facts: list[Fact], seen: set[str]) -> tuple[str, str]:
    """Takes a variable's facts out of the list, and gives its noun and its clauses."""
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

    clauses = []
    for (other, is_subject), relations in neighbours.items():
        name = _word(other)
        if _is_variable(other):
            noun, inner = _describe(other, facts, seen)
            # Brackets keep the neighbour's clauses from running into this variable's.
            name = phrase(_some(noun), f"({inner})" if inner and (len(neighbours) > 1 or not is_subject) else inner)
        if any(map(_verb, relations)) and not all(map(_verb, relations)):
            raise Unsayable("a verb and a noun between the same things")
        nouns = listed(noun_of(split_name(_word(relation))) for relation in relations)
        if _verb(relations[0]):
            clauses.append(
                f"that {_predicate(relations, name)}" if is_subject else f"that {name} {_predicate(relations, '')}"
            )
        else:
            clauses.append(f"whose {nouns} is {name}" if is_subject else f"that is the {nouns} of {name}")
    kinds = [kind for kind in kinds if kind != "person"] or kinds
    return phrase(listed(adjectives or [""]), listed(kinds or ["person" if adjectives else "thing"])), joined(clauses)
