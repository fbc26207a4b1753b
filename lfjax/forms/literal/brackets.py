"""GeoQuery's FunQL and the Prolog goals of Jobs, as questions. Other names have no sure meaning."""

from typing import NamedTuple

from lfjax.forms.brackets import PLACEHOLDER, Term, _is_binding, _Tree, _unquoted
from lfjax.forms.literal.english import Unsayable, indefinite, listed, phrase, plural
from lfjax.forms.words import word_set

_KINDS = word_set("state city river lake mountain place capital country")
_SUPERLATIVES = word_set("largest smallest highest lowest longest shortest")
_MEASURES = {
    "population_1": "population", "area_1": "area", "density_1": "population density", "elevation_1": "elevation",
    "size": "size", "len": "length", "capital_1": "capital", "high_point_1": "highest point",
}  # fmt: skip
_RELATIONS = {
    "loc_1": "containing", "loc_2": "in", "next_to_1": "next to", "next_to_2": "next to", "traverse_1": "crossed by",
    "traverse_2": "running through", "higher_2": "higher than", "lower_2": "lower than", "longer": "longer than",
}  # fmt: skip
# By a goal's name and its number of values.
_GOALS = {
    ("loc", 1): "are in {}", ("language", 1): "use the language {}", ("platform", 1): "use the platform {}",
    ("application", 1): "use the application {}", ("area", 1): "are in the area of {}", ("company", 1): "are at {}",
    ("title", 1): "have the title {}", ("recruiter", 1): "have the recruiter {}",
    ("req_deg", 0): "require a degree", ("req_deg", 1): "require the degree {}",
    ("des_deg", 0): "desire a degree", ("des_deg", 1): "desire the degree {}",
    ("req_exp", 0): "require experience", ("req_exp", 1): "require {} years of experience",
    ("des_exp", 0): "desire experience", ("des_exp", 1): "desire {} years of experience",
    ("salary_greater_than", 2): "pay more than {} per {}", ("salary_less_than", 2): "pay less than {} per {}",
}  # fmt: skip


class Things(NamedTuple):
    noun: str = ""
    """In the singular."""
    rest: str = ""
    """The words after the noun, or a name if there is no noun."""
    single: bool = False

    def __str__(self) -> str:
        if not self.noun:
            return self.rest if self.single else f"the places {self.rest}"
        return phrase("the", self.noun if self.single else plural(self.noun), self.rest)


def render(source: str) -> str:
    tree = _Tree(source)
    if tree.root.name != "answer" or len(tree.root.arguments) != (2 if tree.answer else 1):
        raise Unsayable("not a question")
    body = tree.root.arguments[-1]
    if tree.answer:
        if not any(term.name == "job" for term in tree.terms):
            raise Unsayable("not about jobs")
        return f"Which jobs {_goal(body, tree) or 'are there'}?"
    if body.name == "count" and len(body.arguments) == 1:
        things = _things(body.arguments[0])
        if things.single or not things.noun:
            raise Unsayable("a count of one thing")
        return phrase("How many", plural(things.noun), "are there", things.rest) + "?"
    things = _things(body)
    if body.name == "loc_1" and (inner := _things(body.arguments[0])).single:
        return f"Where is {inner}?"
    return f"What {'is' if things.single else 'are'} {things}?"


def _things(term: Term) -> Things:
    name, arguments = term.name, [argument for argument in term.arguments if argument.name not in ("all", "_")]
    match arguments:
        case [] if name in _KINDS:
            return Things(name)
        case [] if PLACEHOLDER.fullmatch(name):
            return Things(rest=name, single=True)
        case [_, *_] if name.removesuffix("id") in _KINDS and name.endswith("id"):
            return Things(name.removesuffix("id"), ", ".join(map(_unquoted, arguments)), single=True)
        case [inner] if name in _KINDS or name == "major":
            return _both(term._replace(arguments=[]), inner)
        case [first, second] if name == "intersection":
            return _both(first, second)
        case [first, second] if name == "exclude":
            kept, dropped = _things(first), _things(second)
            if not (kept.rest or dropped.single) and dropped.rest and dropped.noun in ("", kept.noun):
                return Things(kept.noun, f"other than those {dropped.rest}")
        case [inner] if name in _RELATIONS:
            other = _things(inner)
            some = phrase(indefinite(other.noun or "place"), other.rest)
            return Things(rest=f"{_RELATIONS[name]} {other if other.single else some}")
        case [inner] if name in _MEASURES:
            return Things(_MEASURES[name], f"of {(owner := _things(inner))}", owner.single)
        case [inner] if (name in _SUPERLATIVES or name == "sum") and not (group := _things(inner)).single:
            return Things(f"{'total' if name == 'sum' else name} {group.noun or 'place'}", group.rest, single=True)
        case [measure, inner] if name in ("largest_one", "smallest_one") and measure.name in _MEASURES:
            group = _things(inner)
            best = f"with the {name.removesuffix('_one')} {_MEASURES[measure.name]}"
            if not (group.single or measure.arguments):
                return Things(group.noun or "place", phrase(best, group.rest and f"among those {group.rest}"), True)
    raise Unsayable(name)


def _both(first: Term, second: Term) -> Things:
    other = _things(second)
    if first.name == "major" and not first.arguments and other.noun in _KINDS and not other.single:
        return other._replace(noun=f"major {other.noun}")
    kind = _things(first)
    if kind.rest or other.noun not in ("", kind.noun):
        raise Unsayable("two descriptions of one thing")
    return other._replace(noun=kind.noun)


def _goal(term: Term, tree: _Tree, depth: int = 0) -> str:
    """What a goal says of the jobs. Empty for one that only binds a variable."""
    if not term.name:
        said = [text for goal in term.arguments if (text := _goal(goal, tree, depth + 1))]
        if len(said) > 1 and depth:
            if term.separator == "," or depth > 1:
                raise Unsayable("goals nested too deeply")
            return f"either {listed(said, 'or')}"
        return listed(said or [""], "or" if term.separator == ";" else "and")
    if term.name in ("\\+", "not") and len(term.arguments) == 1:
        text = _goal(term.arguments[0], tree, depth + 2)
        if not text or term.arguments[0].name in ("\\+", "not") or text.startswith(("are not", "do not")):
            raise Unsayable("a negation of nothing, or of a negation")
        return f"are not {text.removeprefix('are ')}" if text.startswith("are ") else f"do not {text}"
    subject, *values = [tree.constants.get(argument.name, argument) for argument in term.arguments] or [term]
    if _is_binding(term) and term.arguments[0].name in tree.constants.keys() - {tree.answer}:
        return ""
    if subject.name == tree.answer and not any(value.is_variable or value.arguments for value in values):
        if term.name == "job" and not values:
            return ""
        if template := _GOALS.get((term.name, len(values))):
            return template.format(*map(_unquoted, values))
    raise Unsayable(term.name)
