"""An attribute list, or an `inform` act, as one sentence."""

import re

from lfjax.forms.attributes import _parse
from lfjax.forms.form import splice
from lfjax.forms.literal.english import Unsayable, capitalised, listed
from lfjax.forms.literal.facts import noun_of, verb_of
from lfjax.forms.words import split_name

_TRUTH = {"yes": True, "true": True, "no": False, "false": False}


def render(source: str) -> str:
    matches = _parse(source)
    frame = splice(source, *((match.span(), "") for match in matches))
    slots = [(split_name(match["slot"]), match["value"].replace("_", " ").strip()) for match in matches]
    if not re.fullmatch(r"\s*(?:inform\s*\()?[\s,;&|)]*", frame, re.IGNORECASE):
        raise Unsayable("another act, or a slot with no value")
    names = [value for slot, value in slots if slot == "name"]
    if len(names) > 1 or any(re.fullmatch(r"(?i)dont ?care|none|\W*", value) for _, value in slots):
        raise Unsayable("several things, or a value that stands for a wish")
    facts = [(slot, value) for slot, value in slots if slot != "name"]
    if not facts:
        return f"The name is {names[0]}."
    subjects = [names[0] if names and place == 0 else "it" for place in range(len(facts))]
    text = listed(_clause(subject, *fact) for subject, fact in zip(subjects, facts, strict=True))
    return f"{text if names else capitalised(text)}."


def _clause(subject: str, slot: str, value: str) -> str:
    truth = _TRUTH.get(value.lower())
    if truth is not None and slot.startswith("has "):
        return f"{subject} {'has' if truth else 'has no'} {slot.removeprefix('has ')}"
    if truth is not None and re.search(r"^is |friendly$|^\w+able$", slot):
        return f"{subject} {'is' if truth else 'is not'} {slot.removeprefix('is ')}"
    if truth is None and (verb := verb_of(slot)):
        return f"{subject} {verb} {value}"
    owner = "its" if subject == "it" else f"{subject}'s"
    noun = noun_of(slot) if truth is None else f'"{slot}" value'
    return f"{owner} {noun} is {value}"
