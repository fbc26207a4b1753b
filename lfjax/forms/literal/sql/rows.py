"""A SELECT without groups: of single rows, or of totals over them."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.literal.english import Unsayable, has_wide_comma, indefinite, listed, phrase, plural
from lfjax.forms.literal.sql import clauses, ordering, terms
from lfjax.forms.literal.sql.request import Request
from lfjax.forms.literal.sql.scope import Scope, Table


def rows_request(scope: Scope, single: bool) -> Request:
    """A SELECT with no aggregates."""
    select = scope.select
    if select.args.get("having") or any(terms.aggregates(key.this) for key in ordering.sort_keys(select)):
        raise Unsayable("an aggregate with no groups")
    columns = [terms.resolved(column) for column in select.expressions]
    owners = terms.owners(columns, scope)
    head = next((table for table in owners if table and not table.optional), scope.first)
    shown = {*owners, *terms.owners([key.this for key in ordering.sort_keys(select)], scope)}
    scope = scope.about(head)
    # The top rows of a join are the head's own only if none of them can repeat.
    is_distinct = bool(select.args.get("distinct"))
    count, best, ending = ordering.ranking(scope, as_top=not is_distinct and scope.grain is head)
    many = count != "1" and not single
    rest = clauses.restriction(scope, head, shown, many or bool(best))
    rows = phrase("the", count if many else "", plural(head.noun) if many else head.noun, best)
    rows = phrase(rows, f"among those {rest}" if best and rest else rest)
    if not all(isinstance(column, exp.Column | exp.Star) for column in columns):
        thing = listed(terms.value(column, scope) for column in columns)
        opening = f"for each of {rows}" if many else f"for {rows}"
        return Request(thing, len(columns) > 1, opening, ending + (", without repeats" if is_distinct else ""))

    names: dict[Table, list[str]] = {head: []}
    for column in columns:
        if isinstance(column, exp.Star) and len(scope.tables) > 1:
            raise Unsayable("all columns of a join")
        owner = scope.owner(column) if isinstance(column, exp.Column) else None
        name = terms.term(column, scope.about(owner))
        names.setdefault(owner or head, []).append(plural(name) if many else name)
    if not (own := names.pop(head)):
        raise Unsayable("only columns of a row that may be missing")
    what = listed(own)
    if is_distinct and many and len(columns) == 1:
        what = f"different {what}"
    elif is_distinct and many:
        ending += ", without repeats"
    # A column whose table is unknown may be another's.
    thing = f"the {what} {'for' if None in owners else 'of'} {rows}"
    if what in (head.noun, plural(head.noun)) and plural(head.noun) != head.noun and head.noun not in best:
        thing = rows
    others = [f"the {listed(words)} of {_their(table, scope, rest, many)}" for table, words in names.items()]
    if others:
        thing += f", along with {listed(others)}"
    return Request(thing, many or len(own) > 1 or plural(own[0]) == own[0], ending=ending)


def _their(table: Table, scope: Scope, rest: str, many: bool) -> str:
    """Only the rows that met the conditions are shown, so "their" would say too much after any."""
    noun = scope.noun(table)
    if table.conditions or scope.loose or indefinite(noun) in rest:
        return f"those {plural(noun)}" if many else f"that {noun}"
    return f"their {plural(noun)}" if many else f"its {noun}"


def totals_request(scope: Scope) -> Request:
    """Aggregates over all the rows."""
    select = scope.select
    columns = select.expressions
    has_more = any(select.args.get(clause) for clause in ("having", "order", "limit", "offset"))
    if has_more or any(terms.bare_columns(column, scope) for column in columns):
        raise Unsayable("an aggregate beside the values of single rows")
    owners = terms.owners(columns, scope)
    counts = [terms.count_of(column, scope) for column in columns]
    # The sentence is about the one table that is aggregated, or else about the rows of the join.
    head = owners[0] if len(set(owners)) == 1 else None
    if head is None or any(count and not count.startswith("different ") for count in counts):
        head = scope.grain
    if head is None and counts != [scope.counted()]:
        raise Unsayable("totals over rows that are no one table's")
    head = scope.first if head is None or head.optional else head
    scope = scope.about(head)
    rest = clauses.restriction(scope, head, set(owners))
    rows = phrase("the", plural(head.noun), rest)
    thing = listed(terms.value(column, scope) for column in columns)
    if counted := len(columns) == 1 and terms.count_of(columns[0], scope):
        if counted.removeprefix("different ") == plural(head.noun):
            return Request(phrase(thing, rest), False, question=f"how many {counted} {_have(scope, head, rest)}")
        return Request(f"{thing} among {rows}", False, question=f"how many {counted} are there among {rows}")
    rows = rows if rest else f"all {rows}"
    is_simple = all(isinstance(terms.resolved(column), exp.Sum | exp.Avg | exp.Max | exp.Min) for column in columns)
    if is_simple and not any(counts) and set(owners) == {head}:
        return Request(f"{thing} of {rows}", len(columns) > 1)
    return Request(thing, len(columns) > 1, f"among {rows}")


def _have(scope: Scope, head: Table, rest: str) -> str:
    """What follows "how many concerts"."""
    tests = [clauses.test(condition, scope) for condition in head.conditions]
    if len(scope.tables) == 1 and len(tests) == 1 and tests[0] and not scope.loose:
        name, predicate = tests[0]
        if re.fullmatch(r"is(?: (?:-?[\d.]+|or|more than|less than|at least|at most))+", predicate):
            return f"have {indefinite(name)} of {predicate.removeprefix('is ')}"
    if rest.startswith("that have ") and not has_wide_comma(rest) and " and that have " not in rest:
        return rest.removeprefix("that ")
    return phrase("are there", rest)
