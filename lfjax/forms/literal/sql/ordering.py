"""ORDER BY, LIMIT and OFFSET."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.literal.english import Unsayable
from lfjax.forms.literal.sql import terms
from lfjax.forms.literal.sql.scope import Scope
from lfjax.forms.sql.tree import limit_of

_QUANTITY = re.compile(
    r"\b(?:number of|total|average|count|age|price|cost|salary|amount|budget|score|rating|points|height|weight|capacity"
    r"|population|quantity|revenue|balance)\b"
)


def sort_keys(select: exp.Expr) -> list[exp.Expr]:
    return select.args["order"].expressions if select.args.get("order") else []


def ranking(view: Scope, as_top: bool) -> tuple[str, str, str]:
    """The count and the superlative of a top few, as "3" and "with the highest age". Else an ending that says all."""
    select = view.select
    keys, limit, offset = sort_keys(select), limit_of(select), select.args.get("offset")
    if clause := select.args.get("limit"):
        is_plain = not clause.args.get("offset") and not re.search("PERCENT|TIES", clause.sql())
        if not (is_plain and isinstance(limit, exp.Literal) and limit.is_int):
            raise Unsayable("a limit that is no plain number")
    if keys and limit and not offset and (as_top or limit.name == "1"):
        high = bool(keys[0].args.get("desc"))
        name, counted = terms.term(keys[0].this, view), terms.count_of(keys[0].this, view)
        best = f"{'most' if high else 'fewest'} {counted}" if counted else f"{terms.extreme(name, high)} {name}"
        return limit.name, f"with the {best}", f", with ties taken {order_of(keys[1:], view)}" if keys[1:] else ""
    ending = f", {order_of(keys, view)}" if keys else ""
    if offset:
        ending += f", skipping the first {terms.value(offset.expression, view)}"
    if limit:
        ending += f", showing only {'the next ' if offset else 'the first ' if keys else ''}{limit.name}"
    return "", "", ending


def order_of(keys: list[exp.Expr], scope: Scope) -> str:
    said = []
    for key in keys:
        name, high = terms.term(key.this, scope), bool(key.args.get("desc"))
        start, end = terms.extreme(name, high), terms.extreme(name, not high)
        if start.startswith("alphabetically"):
            said.append(f"in {'reverse ' if high else ''}alphabetical order of {name}")
        elif start in ("latest", "earliest") or (_QUANTITY.search(name) and " " not in start):
            said.append(f"from the {start} {name} to the {end}")
        else:
            said.append(f"in {'descending' if high else 'ascending'} order of {name}")
    return " and then ".join(said)
