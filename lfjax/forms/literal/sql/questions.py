"""Whole queries: their steps, their set operations, and the question that they ask."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.literal.english import Unsayable, capitalised, has_wide_comma, phrase, plural
from lfjax.forms.literal.sql import groups, rows, terms
from lfjax.forms.literal.sql.names import table_noun
from lfjax.forms.literal.sql.request import Request
from lfjax.forms.literal.sql.scope import Scope, only, scope_of
from lfjax.forms.sql.tree import parse

# Each column of a CTE is spelt out from the CTE before it, so time can double with each use of one.
MAX_SELECTS = 6
MAX_NODES = 500


def render(source: str) -> str:
    tree, _ = parse(source)
    if len(list(tree.walk())) > MAX_NODES:
        raise Unsayable("too long to read")
    ctes = list(tree.find_all(exp.CTE))
    derived = [node for node in tree.find_all(exp.Subquery) if isinstance(node.parent, exp.From | exp.Join)]
    steps, names = [], [cte.alias.lower() for cte in ctes]
    uses = [table for table in tree.find_all(exp.Table) if table.name.lower() in names]
    if len(derived) > 1 or max(len(uses), len(list(tree.find_all(exp.Select)))) > MAX_SELECTS:
        raise Unsayable("too many steps")
    # sqlglot fills in each dialect's place for nulls, so the tree does not tell whether the query gave one.
    if re.search(r"(?i)\bnulls\s+(?:first|last)\b", source):
        raise Unsayable("a place for nulls")
    for place, cte in enumerate(ctes):
        is_recursive = any(table.name.lower() in names[place:] for table in cte.find_all(exp.Table))
        if is_recursive or cte.alias_column_names or cte.find(exp.Subquery) in derived:
            raise Unsayable("a CTE that is recursive, renames columns or has steps of its own")
        steps.append(f"{_step(cte.this)}, and call these the {plural(table_noun(cte.alias))}.")
    steps += [f"{_step(node.this)}." for node in derived]
    request = _request(tree)
    question = request.question or f"what {'are' if request.many else 'is'} {request.thing}"
    return phrase(*steps, f"{_opened(request, question)}?")


def _opened(request: Request, middle: str) -> str:
    return capitalised(", ".join(filter(None, [request.opening, middle]))) + request.ending


def _step(query: exp.Expr) -> str:
    request = _request(query)
    return _opened(request, f"find {request.thing}")


def subquery(query: exp.Expr, single: bool) -> str:
    """A query as a noun phrase within another."""
    request = _request(query, single)
    if has_wide_comma(request.thing) and query.find_ancestor(exp.Select):
        raise Unsayable("a subquery whose end would not be plain")
    asides = ", ".join(filter(None, [request.opening, request.ending.removeprefix(", ")]))
    return phrase(request.thing, asides and f"({asides})")


def _request(query: exp.Expr, single: bool = False) -> Request:
    if isinstance(query, exp.Subquery):
        only(query, "this")
        return _request(query.this, single)
    if isinstance(query, exp.SetOperation):
        return _set_operation(query)
    if not isinstance(query, exp.Select):
        raise Unsayable(query.key)
    scope = scope_of(query)
    if distinct := query.args.get("distinct"):
        only(distinct)
    if query.args.get("group"):
        request = groups.groups_request(scope)
    elif any(map(terms.aggregates, query.expressions)):
        request = rows.totals_request(scope)
    else:
        request = rows.rows_request(scope, single)
    return request._replace(ending=request.ending + _notes(scope))


def _set_operation(query: exp.SetOperation) -> Request:
    only(query, "this", "expression", "distinct", "with", "with_")
    sides = [query.this, query.expression]
    keeps_repeats = not query.args.get("distinct")
    if any(isinstance(side.unnest(), exp.SetOperation) for side in sides) or (keeps_repeats and query.key != "union"):
        raise Unsayable("a chain of set operations, or one that counts repeats")
    left, right = (subquery(side, single=False) for side in sides)
    if isinstance(query, exp.Union):
        return Request(f"{left}, together with {right}", True, ending=", keeping repeats" if keeps_repeats else "")
    if isinstance(query, exp.Except):
        return Request(f"{left}, except for {right}", True)
    alike = re.fullmatch(r"the ([\w ,]+?) of (the .+)\nthe \1 of (the .+)", f"{left}\n{right}")
    if alike and not any(side.unnest().args.get("group") or side.find(exp.AggFunc) for side in sides):
        question = f"which {alike[1]} occur both among {alike[2]} and among {alike[3]}"
    else:
        question = f"which of {left} are also among {right}"
    return Request(f"{left}, as far as they are also among {right}", True, question=question)


def _notes(scope: Scope) -> str:
    """What the joins do that no noun shows: they keep rows without a match, or weigh a row by its matches."""
    notes = [
        f", including any {table.links[0].other.noun} with no {scope.noun(table)}"
        for table in scope.tables.values()
        if table.optional and not table.absent
    ]
    sums = [one for one in scope.select.find_all(exp.Sum, exp.Avg) if one.parent_select is scope.select]
    for aggregate in sums:
        owners = terms.owners([aggregate], scope)
        if scope.grain not in owners and not terms.count_of(aggregate, scope):
            each = scope.grain.noun if scope.grain else "match"
            notes += [f", counting each {table.noun} once per {each}" for table in owners if table]
    return "".join(dict.fromkeys(notes))
