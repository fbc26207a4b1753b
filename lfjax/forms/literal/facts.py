"""Triples as sentences, one for each subject and relation."""

import re

from lfjax.forms.literal.english import PREPOSITIONS, listed, plural, singular
from lfjax.forms.triples import _name, _parse
from lfjax.forms.words import split_name

_PARTICIPLE = r"(?:\w+ed|\w*(?:built|written|born|known|made|held|given|sold|led|run|won|taught|spoken))"
_STATES = re.compile(r"(?:locat|dedicat|marri|relat|associat|affiliat|bas|own|follow|preced|us)ed|known|spoken")


def render(source: str) -> str:
    objects: dict[tuple[str, str], list[str]] = {}
    for match in _parse(source):
        thing = re.sub(
            r"^([-+\d.,eE]+) *\(([\w ]+)\)$", lambda unit: f"{unit[1]} {split_name(unit[2])}", _name(match["o"])
        )
        objects.setdefault((_name(match["s"]), split_name(match["p"]).replace("/", " or ")), []).append(thing)
    sentences = [statement(subject, relation, things) for (subject, relation), things in objects.items()]
    # A number that opens a sentence would run into one that ends the sentence before.
    sentences[1:] = [f"Also, {sentence}" if sentence[0].isdecimal() else sentence for sentence in sentences[1:]]
    return " ".join(sentence.removesuffix(".") + "." for sentence in sentences)


def verb_of(relation: str) -> str | None:
    """The words between a subject and an object, if the relation's name is surely a verb phrase."""
    first, *rest = relation.split() or [""]
    if rest and first in ("is", "was", "has") and (first != "has" or rest[0] == "to"):
        return relation if first == "has" or rest[-1] in PREPOSITIONS else None
    if not rest or rest[-1] not in PREPOSITIONS:
        return {"starring": "stars", "near": "is near", "borders": "borders", "contains": "contains"}.get(relation)
    if re.match(r"(?:served|starred|died|lived|worked|played|studied|appeared|acted) (?!by)", relation):
        return relation
    if re.search(rf"\b{_PARTICIPLE} \w+$", relation):
        return f"{'is' if _STATES.match(relation) else 'was'} {relation}"
    if rest[-1] == "of" and singular(first) == first:
        return f"is {relation}" if first == "part" else f"is the {relation}"
    return relation if re.fullmatch(r"(?:live|work|play|belong|report|flow|consist)s \w+", relation) else None


def noun_of(relation: str) -> str:
    """A relation's name as a noun. One that may be a verb or an adjective is quoted."""
    words = relation.removeprefix("has ").split() or [""]
    is_doubtful = {words[0], words[-1]} & {*PREPOSITIONS, "is", "was", "higher", "lower", "wrote"}
    if is_doubtful or re.search(r"[^e]ed$", words[-1]) or (len(words) == 1 and singular(words[0]) != words[0]):
        return f'"{relation}" value'
    return " ".join(words)


def statement(subject: str, relation: str, things: list[str]) -> str:
    if verb := verb_of(relation):
        return f"{subject} {verb} {listed(things)}"
    date = re.fullmatch(r"\d{4}(-\d\d-\d\d)?", things[0])
    if date and re.fullmatch(
        r"(?:first |last )?(?:established|founded|discovered|aired|released|opened|born)", relation
    ):
        return f"{subject} was {relation} {'on' if date[1] else 'in'} {listed(things)}"
    noun, verb = (plural(noun_of(relation)), "are") if len(things) > 1 else (noun_of(relation), "is")
    if " of " not in noun and not re.search(r"[,(]|\bof\b|[s\W]$", subject):
        return f"{subject}'s {noun} {verb} {listed(things)}"
    return f"The {noun} {'for' if ' of ' in noun else 'of'} {subject} {verb} {listed(things)}"
