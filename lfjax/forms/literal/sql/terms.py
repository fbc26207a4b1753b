"""Columns, values and expressions as noun phrases."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.literal.english import Unsayable, listed, phrase, plural, singular
from lfjax.forms.literal.sql import clauses, ordering, questions
from lfjax.forms.literal.sql.names import column_noun
from lfjax.forms.literal.sql.scope import Scope, Table, only, scope_of
from lfjax.forms.sql.tree import selected

MAX_MADE_CHARACTERS = 150
_AGGREGATES = {exp.Sum: "total", exp.Avg: "average", exp.Max: "highest", exp.Min: "lowest"}
_ARITHMETIC = {exp.Add: "plus", exp.Sub: "minus", exp.Mul: "times", exp.Div: "divided by", exp.DPipe: "followed by"}
_FUNCTIONS = {
    exp.Lower: "lower-case {}",
    exp.Upper: "upper-case {}",
    exp.Length: "number of characters in the {}",
    exp.Abs: "absolute value of the {}",
    exp.Year: "year of the {}",
    exp.Month: "month of the {}",
    exp.Date: "date of the {}",
    exp.TsOrDsToDate: "{}",
    exp.TsOrDsToTimestamp: "{}",
}
_DATE_FORMATS = {"%Y": "year", "%m": "month", "%Y-%m": "year and month", "%Y-%m-%d": "date"}
_RANKS = {exp.RowNumber: "position", exp.Rank: "rank", exp.DenseRank: "rank without gaps"}
_UNIT = r"(?:second|minute|hour|day|week|month|quarter|year)"
_FROM_NOW = re.compile(r"(?i)date(?P<time>time)?\('now'(?:, '(?P<shift>[^']*)')?\)")
_BARE_VALUE = re.compile(
    r"(?!.*\b(?i:not|and|or|missing|true|false|today|now)\b)"
    r"(?:[A-Z][a-z]+(?: [A-Z][a-z]+)*|[A-Z]{3,}|\d{4}-\d\d-\d\d[ :\d]*|[1-9]\d*)"
)
# Words that lose nothing without their table's name: "the name of the customer" for customer_name.
_OWNED = re.compile(
    r"(?:first |last )?name|id|code|type|status|date(?: of birth)?|title|description|details|address|email"
)
_COMPUTED = re.compile(r"number of|\b(?:minus|plus|times|divided|within|total|average)\b")


def value(node: exp.Expr, scope: Scope) -> str:
    """An expression with its article, or a constant."""
    node = node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(node, exp.Subquery):
        return questions.subquery(node, single=True)
    if fixed := constant(node):
        return fixed
    said = term(node, scope)
    return said if re.match(r"[-(]|[\d.]+ (?:plus|minus|times|divided)", said) else f"the {said}"


def constant(node: exp.Expr) -> str | None:
    match node:
        case exp.Literal() | exp.Neg() if node.is_number:
            return node.sql()
        case exp.Literal() if '"' not in node.name:
            return node.name if _BARE_VALUE.fullmatch(node.name) else f'"{node.name}"'
        case exp.Boolean():
            return "true" if node.this else "false"
        case exp.Null():
            return "missing"
        case exp.Interval():
            return _length(_interval(node))
        case exp.Cast() if node.this.is_string and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
            return constant(node.this)
        case exp.CurrentDate():
            return "today"
        case exp.CurrentTimestamp():
            return "now"
        case exp.Anonymous() if node.name.lower() == "now" and not node.expressions:
            return "now"
        case exp.Date() | exp.Anonymous() if call := _FROM_NOW.fullmatch(node.sql()):
            present = "now" if call["time"] else "today"
            return _shifted(present, call["shift"], 1) if call["shift"] else present
        case exp.Add() | exp.Sub() if isinstance(node.right, exp.Interval) and (start := constant(node.left)):
            return _shifted(start, _interval(node.right), 1 if isinstance(node, exp.Add) else -1)
        case exp.DateAdd() | exp.DateSub() if start := constant(node.this):
            amount = node.expression
            span = _interval(amount) if isinstance(amount, exp.Interval) else f"{amount.sql()} {node.text('unit')}"
            return _shifted(start, span.replace("'", ""), 1 if isinstance(node, exp.DateAdd) else -1)
    return None


def _interval(interval: exp.Expr) -> str:
    return phrase(interval.this.sql().strip("'"), interval.text("unit"))


def _length(span: str) -> str:
    if not (match := re.fullmatch(rf"(\d+) ({_UNIT})s?", span.lower())):
        raise Unsayable("an unknown span of time")
    return f"{match[1]} {match[2] if match[1] == '1' else plural(match[2])}"


def _shifted(start: str, span: str, sign: int) -> str:
    length = _length(span[1:] if span.startswith(("+", "-")) else span)
    if (sign < 0) == span.startswith("-"):
        return f"{length} after {start}"
    return f"{length} ago" if start in ("today", "now") else f"{length} before {start}"


def resolved(node: exp.Expr) -> exp.Expr:
    """A node without its alias or brackets, or what it stands for. In SUM(total), total is no alias."""
    if not isinstance(node.find_ancestor(exp.AggFunc, exp.Select), exp.AggFunc):
        node = selected(node)
    return resolved(node.this) if isinstance(node, exp.Alias | exp.Paren) else node


def term(node: exp.Expr, scope: Scope) -> str:
    """An expression without an article: "age", "average age" or "number of concerts"."""
    node = resolved(node)
    match node:
        case exp.Column() | exp.Star():
            return _column(node, scope)
        case exp.Count() | exp.Sum() | exp.Filter() if counted := count_of(node, scope):
            return f"number of {counted}"
        case exp.AggFunc() if type(node) in _AGGREGATES and not node.expressions:
            inner = term(node.this, scope)
            word = _AGGREGATES[type(node)]
            if isinstance(node, exp.Max | exp.Min):
                word = extreme(inner, isinstance(node, exp.Max))
            is_plain = isinstance(resolved(node.this), exp.Column) and not inner.startswith(word)
            return f"{word} {inner}" if is_plain else f"{'sum' if word == 'total' else word} of the {inner}"
        case exp.Binary() if type(node) in _ARITHMETIC:
            left, right = _operand(node.left, node, scope), _operand(node.right, node, scope)
            return f"{left.removeprefix('the ')} {_ARITHMETIC[type(node)]} {right}"
        case exp.Func() if type(node) in _FUNCTIONS and node.this:
            only(node, "this")
            return _FUNCTIONS[type(node)].format(_operand(node.this, node, scope).removeprefix("the "))
        case exp.Cast() if node.to.is_type("date"):
            return f"date of {value(node.this, scope)}"
        case exp.Cast() if node.to.is_type(*exp.DataType.REAL_TYPES) and not node.to.expressions:
            return term(node.this, scope)
        case exp.Round() if not node.args.get("truncate"):
            places = node.args.get("decimals")
            unit = "decimal place" if places and places.name == "1" else "decimal places"
            return f"{term(node.this, scope)} (rounded{f' to {value(places, scope)} {unit}' if places else ''})"
        case exp.Coalesce() if len(node.expressions) == 1:
            return f"{term(node.this, scope)} (or {value(node.expressions[0], scope)} if it is missing)"
        case exp.Extract() if re.fullmatch(_UNIT, node.name.lower()):
            return f"{node.name.lower()} of {value(node.expression, scope)}"
        case exp.TimeToStr() if node.text("format") in _DATE_FORMATS:
            return f"{_DATE_FORMATS[node.text('format')]} of {value(node.this, scope)}"
        case exp.DateTrunc() | exp.TimestampTrunc() if re.fullmatch(_UNIT, node.text("unit").lower()):
            return f"calendar {node.text('unit').lower()} of {value(node.this, scope)}"
        case exp.DateDiff() if not node.args.get("unit"):
            return f"number of days from {value(node.expression, scope)} to {value(node.this, scope)}"
        case exp.Case() if node.this is None:
            return _case(node, scope)
        case exp.Window():
            return _window(node, scope)
    raise Unsayable(node.key)


def is_time(name: str) -> bool:
    return bool(re.search(r"\bdate\b|(?:\byear|birthday|ed time)$", name)) and not _COMPUTED.search(name)


def extreme(name: str, high: bool) -> str:
    """The superlative that suits a term."""
    if name.endswith(("name", "title")) and not _COMPUTED.search(name):
        return "alphabetically last" if high else "alphabetically first"
    if is_time(name):
        return "latest" if high else "earliest"
    # The highest rank is the lowest number.
    if re.search(r"(?:rank|ranking|position|priority)$", name):
        return "numerically highest" if high else "numerically lowest"
    return "highest" if high else "lowest"


def count_of(node: exp.Expr, scope: Scope) -> str | None:
    """What an expression counts, in the plural, if it is a count."""
    node = resolved(node)
    if isinstance(node, exp.Filter) and (counted := count_of(node.this, scope)):
        return f"{counted} (where {clauses.condition(node.expression.this, scope, 'the')})"
    if not isinstance(node, exp.Count | exp.Sum) or node.expressions:
        return None
    inner = node.this and resolved(node.this)
    if isinstance(inner, exp.Case) and inner.this is None and len(inner.args["ifs"]) == 1:
        branch, default = inner.args["ifs"][0], inner.args.get("default") or exp.Null()
        adds_nothing = isinstance(default, exp.Null) or (isinstance(node, exp.Sum) and default.sql() == "0")
        if branch.args["true"].sql() == "1" and adds_nothing:
            return f"{scope.counted()} (where {clauses.condition(branch.this, scope, 'the')})"
    if isinstance(node, exp.Sum):
        return None
    if inner is None or isinstance(inner, exp.Star | exp.Literal):
        return scope.counted()
    if isinstance(inner, exp.Distinct) and len(inner.expressions) == 1:
        inner = resolved(inner.expressions[0])
        table = scope.owner(inner) if isinstance(inner, exp.Column) else None
        return f"different {plural(scope.noun(table) if table and table.has_key(inner) else term(inner, scope))}"
    if not isinstance(inner, exp.Column):
        raise Unsayable("a count of an expression")
    # A key is never null, so its count is that of the rows.
    table = scope.owner(inner)
    if table and (table.has_key(inner) or any(link.column == inner for link in table.links)):
        if table.optional and table is not scope.grain:
            raise Unsayable("a count of the rows that found a match")
        return plural(scope.noun(table)) if table.optional else scope.counted()
    return f"{term(inner, scope)} entries"


def _column(column: exp.Expr, scope: Scope) -> str:
    if not isinstance(column, exp.Column):
        only(column)
        return "full details"
    table = scope.owner(column)
    if scope.is_outer(column) or (table and table.absent and table is not scope.subject):
        raise Unsayable("a column of an outer query, or of a missing row")
    name = "full details" if column.is_star else column_noun(column.name)
    for source in [table] if table else scope.tables.values():
        if source.query and (made := _made(source.query, column.name)):
            if len(made) > MAX_MADE_CHARACTERS:
                raise Unsayable("a column that takes too long to say")
            has_rival = sum(bool(other.query) for other in scope.tables.values()) > 1 and source is not scope.subject
            return f"{made} of the {scope.noun(source)}" if has_rival else made
    if table is None:
        return name
    if table is scope.subject:
        short = name.removeprefix(table.noun).strip()
        return short if _OWNED.fullmatch(short) else name
    noun = scope.noun(table)
    return name if f"{singular(name)} ".startswith(f"{noun} ") else f"{noun} {name.removeprefix(f'{table.noun} ')}"


def _made(query: exp.Expr, alias: str) -> str | None:
    """A column of a CTE or a subquery is called what it is, since its alias may mean nothing."""
    query = query.unnest()
    if not isinstance(query, exp.Select):
        if query.find(exp.Alias):
            raise Unsayable("a named column of a set operation")
        return None
    inner = scope_of(query)
    for column in query.expressions:
        if column.alias.lower() == alias.lower():
            return term(column, inner.about(inner.first if len(inner.tables) == 1 else None))
    earlier = (_made(table.query, alias) for table in inner.tables.values() if table.query)
    return next(filter(None, earlier), None)


def _operand(node: exp.Expr, parent: exp.Expr, scope: Scope) -> str:
    node = resolved(node)
    is_chain = type(node) is type(parent) and isinstance(parent, exp.Add | exp.Mul | exp.DPipe)
    if node.find(*_ARITHMETIC, exp.Round, exp.Subquery) and not is_chain:
        return f"({value(node, scope)})"
    return value(node, scope)


def _case(case: exp.Case, scope: Scope) -> str:
    branches = [
        f"{value(branch.args['true'], scope)} if {clauses.condition(branch.this, scope, 'the')}"
        for branch in case.args["ifs"]
    ]
    default = [value(case.args["default"], scope)] if case.args.get("default") else []
    alias = case.parent.alias if isinstance(case.parent, exp.Alias) else ""
    return f"{column_noun(alias) if alias else 'value'} ({'; otherwise '.join(branches + default)})"


def _window(window: exp.Window, scope: Scope) -> str:
    only(window, "this", "partition_by", "order", "over")
    function, order = window.this, window.args.get("order")
    groups = [term(key, scope) for key in window.args.get("partition_by") or []]
    within = f"within the same {listed(groups)}" if groups else ""
    if type(function) in _RANKS and order:
        name = _RANKS[type(function)]
    elif isinstance(function, exp.Lag | exp.Lead) and order:
        only(function, "this")
        name = f"{'previous' if isinstance(function, exp.Lag) else 'next'} {term(function.this, scope)}"
    elif order:
        name = f"running {term(function, scope)}"
    else:
        return f"{term(function, scope)} {within or 'over all of them'}"
    return phrase(name, within, f"({ordering.order_of(order.expressions, scope)})")


def aggregates(node: exp.Expr) -> list[exp.Expr]:
    """Those of the node's own SELECT, without window functions."""
    found = resolved(node).find_all(exp.AggFunc)
    return [one for one in found if one.parent_select is node.parent_select and not isinstance(one.parent, exp.Window)]


def bare_columns(node: exp.Expr, scope: Scope) -> list[exp.Column]:
    """The columns outside any aggregate."""
    node = resolved(node)
    if isinstance(node, exp.Star):
        raise Unsayable("all columns beside an aggregate")
    columns = [column for column in scope.columns(node) if resolved(column) is column]
    return [
        column
        for column in columns
        if isinstance(column.find_ancestor(exp.AggFunc, exp.Filter, exp.Select), exp.Select)
    ]


def owners(nodes: list[exp.Expr], scope: Scope) -> list[Table | None]:
    return [scope.owner(column) for node in nodes for column in scope.columns(resolved(node))]
