"""Conditions and joins as the clauses that follow a noun."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.literal.english import Unsayable, indefinite, joined, listed, phrase, plural, singular
from lfjax.forms.literal.sql import questions, terms
from lfjax.forms.literal.sql.names import is_key_name, is_own_key, key_stem, names_table
from lfjax.forms.literal.sql.scope import Link, Scope, Table, only, scope_of
from lfjax.forms.sql.tree import conditions_in, limit_of, source_of

_COMPARISONS: dict[type, str] = {
    exp.EQ: "",
    exp.NEQ: "not",
    exp.GT: "more than",
    exp.GTE: "at least",
    exp.LT: "less than",
    exp.LTE: "at most",
}
_IN_TIME = {exp.GT: "after {}", exp.GTE: "{} or later", exp.LT: "before {}", exp.LTE: "{} or earlier"}
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d|\b(?:today|now|ago)$|^the (?:earliest|latest) ")
_PATTERNS = {(True, True): "contain", (False, True): "start with", (True, False): "end with"}
_THIRD_PERSON = {"contain": "contains", "start with": "starts with", "end with": "ends with"}


def restriction(scope: Scope, root: Table, shown: set[Table | None], many: bool = True) -> str:
    """All that the WHERE and the joins say of a table's rows. A bare join to a `shown` table goes without saying."""
    text = _clauses(scope, root, None, shown, many)
    if not scope.loose:
        return text
    where = joined([condition(node, scope.about(None), "the") for node in scope.loose])
    return f"{text}, where {where}" if text else f"where {where}"


def _clauses(scope: Scope, table: Table, parent: Table | None, shown: set[Table | None], many: bool) -> str:
    said = [condition(node, scope.about(table), "whose", many) for node in table.conditions]
    said += [
        _join(_through(link, shown) or link, scope, shown, many) for link in table.links if link.other is not parent
    ]
    return joined([clause for clause in said if clause])


def _join(link: Link, scope: Scope, shown: set[Table | None], many: bool) -> str:
    other, is_same_name = link.other, link.column.name.lower() == link.other_column.name.lower()
    inner = _clauses(scope, other, link.table, shown, many=False)
    noun = link.noun
    some = phrase(f"no {noun}" if other.absent else indefinite(noun), inner)
    is_by_key = link.refers or link.back.refers or (is_same_name and is_key_name(link.column.name))
    if is_by_key and not link.back.role:
        is_implied = (other in shown or other.optional) and noun == other.noun_in_role and not (inner or other.absent)
        verbs = ("matches", "match") if other.query or link.table.query else ("has", "have")
        return "" if is_implied else f"that {verbs[many]} {some}"
    if other.optional and not other.absent:
        raise Unsayable("an outer join by more than a plain key")
    if is_by_key:
        return f"that {'are' if many else 'is'} the {link.back.role} of {some}"
    own, theirs = terms.term(link.column, scope.about(link.table)), terms.term(link.other_column, scope.about(other))
    if is_same_name:
        return f"that {'share their' if many else 'shares its'} {own} with {some}"
    return f"whose {own} is the {theirs} of {some}"


def _through(link: Link, shown: set[Table | None]) -> Link | None:
    """The link beyond a table such as singer_in_concert, which only pairs two others."""
    table, middle = link.table, link.other
    onward = [one for one in middle.links if one.other is not table]
    if middle.conditions or middle in shown or len(onward) != 1 or any(one.role for one in middle.links):
        return None
    known = f"{table.noun} {onward[0].other.noun} in has of to record".split()
    is_pairing = all(singular(word) in known for word in re.findall(r"\w+", middle.noun))
    return onward[0] if is_pairing and link.back.refers and onward[0].refers and not onward[0].other.optional else None


def condition(node: exp.Expr, scope: Scope, lead: str, many: bool = True) -> str:
    """`lead` is "whose" for a clause after a noun, and "the" for one after "where" or "if"."""
    node, negated = _positive(node)
    if isinstance(node, exp.And | exp.Or):
        # De Morgan's laws take a negation down to the single tests.
        word = "and" if isinstance(node, exp.And) != negated else "or"
        parts = conditions_in(node, type(node))
        if negated:
            return joined([_simple(*_flipped(part), scope, lead, many) for part in parts], word)
        if merged := test(node, scope):
            return f"{lead} {merged[0]} {merged[1]}"
        return joined([condition(part, scope, lead, many) for part in parts], word)
    return _simple(node, negated, scope, lead, many)


def _positive(node: exp.Expr) -> tuple[exp.Expr, bool]:
    if isinstance(node, exp.Not):
        return _flipped(node.this)
    return _positive(node.this) if isinstance(node, exp.Paren) else (node, bool(node.args.get("negate")))


def _flipped(node: exp.Expr) -> tuple[exp.Expr, bool]:
    node, negated = _positive(node)
    return node, not negated


def _simple(node: exp.Expr, negated: bool, scope: Scope, lead: str, many: bool) -> str:
    if lead == "whose" and (related := _related(node, negated, scope)):
        return f"that {'have' if many else 'has'} {related}"
    if lead == "whose" and type(node) in _COMPARISONS and not negated and node.expression.is_int:
        counted = terms.count_of(node.this, scope)
        if counted and not isinstance(node, exp.NEQ):
            counted = singular(counted) if node.expression.name == "1" else counted
            return f"with {_COMPARISONS[type(node)] or 'exactly'} {node.expression.sql()} {counted}"
    if lead == "whose" and isinstance(node, exp.EQ) and not negated and _is_correlation(node, scope):
        own = next(column for column in scope.columns(node) if not scope.is_outer(column))
        return f"with the same {terms.term(own, scope)}"
    subject, predicate = _test(node, negated, scope)
    return f"{lead} {subject} {predicate}"


def test(node: exp.Expr, scope: Scope) -> tuple[str, str] | None:
    """A comparison with constants, or several of one column, as a subject and a predicate: "is 2014 or 2015"."""
    parts = conditions_in(node, exp.Or)
    for part in parts:
        is_plain = type(part) in _COMPARISONS and not isinstance(part, exp.NEQ) and terms.constant(part.expression)
        if not is_plain or part.this != parts[0].this or not isinstance(part.this, exp.Column):
            return None
    tests = [_test(part, False, scope) for part in parts]
    verb = tests[0][1].split()[0]
    return tests[0][0], f"{verb} {listed((predicate.removeprefix(f'{verb} ') for _, predicate in tests), 'or')}"


def _test(node: exp.Expr, negated: bool, scope: Scope) -> tuple[str, str]:
    if isinstance(node, exp.Column):
        return terms.term(node, scope), "is false" if negated else "is true"
    if not isinstance(node, exp.Binary | exp.In | exp.Between):
        raise Unsayable(node.key)
    only(node, "this", "expression", "expressions", "query", "low", "high", "negate")
    subject = terms.term(node.this, scope)
    many = singular(subject) != subject and isinstance(terms.resolved(node.this), exp.Column)
    be = phrase("are" if many else "is", "not" if negated != isinstance(node, exp.NEQ) else "")
    match node:
        case exp.EQ() | exp.NEQ() if not isinstance(node.expression, exp.Null):
            return subject, f"{be} {terms.value(node.expression, scope)}"
        case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
            return subject, f"{be} {terms.value(node.expression, scope)}"
        case exp.GT() | exp.GTE() | exp.LT() | exp.LTE():
            bound = terms.value(node.expression, scope)
            is_year = re.search(r"\byear\b", subject) and re.fullmatch(r"[12]\d{3}", bound)
            if is_year or _MOMENT.search(bound) or (terms.is_time(subject) and not node.expression.is_number):
                if bound.endswith(" ago") and isinstance(node, exp.GT | exp.LT):
                    return subject, f"{be} {'later' if isinstance(node, exp.GT) else 'earlier'} than {bound}"
                if not bound.startswith("the ") or isinstance(node, exp.GT | exp.LT):
                    return subject, f"{be} {_IN_TIME[type(node)].format(bound)}"
            return subject, f"{be} {_COMPARISONS[type(node)]} {bound}"
        case exp.Between():
            low, high = (terms.value(node.args[end], scope) for end in ("low", "high"))
            return subject, f"{be} between {low} and {high}"
        case exp.In() if node.expressions:
            values = listed((terms.value(one, scope) for one in node.expressions), "or")
            return subject, f"{be} {values}"
        case exp.In() if node.args.get("query"):
            limit = limit_of(node.args["query"].unnest())
            among = "" if limit and limit.name == "1" else "among"
            return subject, phrase(be, among, questions.subquery(node.args["query"], single=False))
        case exp.Like() | exp.ILike() if node.expression.is_string:
            pattern = node.expression.name
            core, verb = pattern.strip("%"), _PATTERNS.get((pattern.startswith("%"), pattern.endswith("%")))
            if not core or re.search(r'[%_"\\\[]', core):
                raise Unsayable("a pattern with inner wildcards")
            if verb is None:
                return subject, f'{be} "{core}"'
            if negated:
                return subject, f'{"do" if many else "does"} not {verb} "{core}"'
            return subject, f'{verb if many else _THIRD_PERSON[verb]} "{core}"'
    raise Unsayable(node.key)


def _is_correlation(node: exp.Expr, scope: Scope) -> bool:
    """Whether an equality ties a subquery to the query round it by a column of one name."""
    sides = [side for side in (node.this, node.expression) if isinstance(side, exp.Column)]
    outer = [side for side in sides if scope.is_outer(side)]
    if len(sides) != 2 or len(outer) != 1 or sides[0].name.lower() != sides[1].name.lower():
        return False
    # With several tables outside, "the same" would not tell whose.
    source = source_of(outer[0])
    around = scope.select.parent_select
    return bool(source and around and source.parent_select is around and not around.args.get("joins"))


def _related(node: exp.Expr, negated: bool, scope: Scope) -> str | None:
    """What an IN or an EXISTS finds if it follows a key into another table, as in "no orders whose ..."."""
    query = node.this if isinstance(node, exp.Exists) else node.args.get("query")
    select, table = query and query.unnest(), scope.subject
    if not isinstance(select, exp.Select) or table is None or not isinstance(node, exp.In | exp.Exists):
        return None
    if any(select.args.get(clause) for clause in ("group", "having", "limit", "offset")):
        return None
    inner = scope_of(select)
    key, foreign = (node.this, select.expressions[0]) if isinstance(node, exp.In) else _take_tie(inner)
    if not (isinstance(key, exp.Column) and isinstance(foreign, exp.Column) and scope.owner(key) is table):
        return None
    other = inner.owner(foreign)
    is_same_name = key.name.lower() == foreign.name.lower() and key_stem(key.name) != ""
    if other is None or other.optional or other.noun == table.noun or inner.loose:
        return None
    goes_in = is_own_key(key.name, table.noun) and (is_same_name or names_table(key_stem(foreign.name), table.noun))
    goes_out = is_own_key(foreign.name, other.noun) and (is_same_name or names_table(key_stem(key.name), other.noun))
    if not (goes_in or goes_out):
        return None
    if negated and goes_in:
        return phrase("no", plural(other.noun), restriction(inner, other, set()))
    return phrase(f"no {other.noun}" if negated else indefinite(other.noun), restriction(inner, other, set(), False))


def _take_tie(scope: Scope) -> tuple[exp.Expr, exp.Expr]:
    """Removes the equality that ties an EXISTS to the query round it, and gives its outer and its inner side."""
    for table in scope.tables.values():
        for tie in table.conditions:
            for outer, inner in ((tie.this, tie.expression), (tie.expression, tie.this)):
                is_tie = isinstance(tie, exp.EQ) and isinstance(outer, exp.Column) and scope.is_outer(outer)
                if is_tie and not any(map(terms.aggregates, scope.select.expressions)):
                    table.conditions.remove(tie)
                    return outer, inner
    raise Unsayable("an EXISTS that no key ties to its query")
