"""The plain form of SQL: words for names and operators, and no aliases or join keys."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.sql.idioms import flag_of, moment_of
from lfjax.forms.sql.tree import (
    AGGREGATES,
    conditions_in,
    is_join_key,
    limit_of,
    role_of,
    selected,
    source_of,
    sources_of,
)
from lfjax.forms.words import split_name

_OPERATORS = {
    exp.EQ: "is", exp.NEQ: "is not", exp.GT: "more than", exp.GTE: "at least", exp.LT: "less than", exp.LTE: "at most",
    exp.Is: "is", exp.Union: "or else", exp.Intersect: "and also", exp.Except: "except",
}  # fmt: skip
_TIME_OPERATORS = {exp.GT: "after", exp.GTE: "on or after", exp.LT: "before", exp.LTE: "on or before"}
_DATE = re.compile(r"\d{4}-\d\d|\d\d:\d\d")


def say(node: exp.Expr, negated: bool = False) -> str:
    """The plain form of any node, within its tree."""
    node = selected(node)
    no = "not " if negated != bool(node.args.get("negate")) else ""
    match node:
        case exp.Select():
            return _select(node)
        case exp.Is() | exp.EQ() if (state := _state(node, negated=bool(no))) is not None:
            return state
        case exp.GT() | exp.GTE() | exp.LT() | exp.LTE() if (period := _period(node)) is not None:
            return no + period
        case _ if (moment := moment_of(node)) is not None:
            return moment
        case exp.SetOperation():
            sides = f"{say(node.this)} {_OPERATORS[type(node)]} {say(node.expression)}"
            return " ".join([*_definitions(node), sides, *_ending(node)])
        case exp.Subquery() | exp.Paren():
            return f"({say(node.this)})"
        case exp.Alias() | exp.Cast() | exp.Where() | exp.Having():
            return say(node.this)
        case exp.Column():
            return _column(node)
        case exp.Table():
            return _table(node)
        case exp.Identifier():
            return split_name(node.name)
        case exp.Star():
            return "everything"
        case exp.Literal():
            return f'"{node.name}"' if node.is_string else node.name
        case exp.And():
            kept = [term for term in conditions_in(node, exp.And) if not _is_silent(term)]
            return " and ".join(f"({say(term)})" if isinstance(term, exp.Or) else say(term) for term in kept)
        case exp.Or():
            return f"{say(node.left)} or {say(node.right)}"
        case exp.Not() if isinstance(node.this, exp.In | exp.Between | exp.Like | exp.ILike | exp.Is):
            return say(node.this, negated=True)
        case exp.Not():
            return f"not {say(node.this)}"
        case exp.Exists():
            return f"exists ({say(node.this)})"
        case exp.In() if node.expressions or node.args.get("query"):
            return f"{say(node.this)} {no}in {_list(node.expressions) or say(node.args['query'])}"
        case exp.Between():
            return f"{say(node.this)} {no}between {say(node.args['low'])} and {say(node.args['high'])}"
        case exp.Like() | exp.ILike():
            return f"{say(node.this)} {no}{_pattern(node.expression)}"
        case exp.Ordered():
            return f"{say(node.this)} {'descending' if node.args.get('desc') else 'ascending'}"
        case exp.Distinct():
            return f"distinct {_list(node.expressions)}".strip()
        case exp.Count() if node.this is None or isinstance(node.this, exp.Star | exp.Literal):
            return "count"
        case exp.Binary() if type(node) in _OPERATORS:
            return f"{say(node.left)} {_OPERATORS[type(node)]} {no}{say(node.right)}"
        case exp.AggFunc() if type(node) in AGGREGATES and not node.expressions:
            return f"{AGGREGATES[type(node)]} {'of ' if isinstance(node, exp.Count | exp.Sum) else ''}{say(node.this)}"
    return no + _as_written(node)


def _state(condition: exp.Binary, *, negated: bool) -> str | None:
    """A test for NULL, or of a flag, as people say it: "has no email", "is not active"."""
    subject, value = condition.left, condition.right
    if isinstance(value, exp.Null) and isinstance(condition, exp.Is):
        return f"has {say(subject)}" if negated else f"has no {say(subject)}"
    if (is_set := flag_of(subject, value)) is None:
        return None
    return say(subject) if is_set != negated else f"not {say(subject)}"


def _period(condition: exp.Binary) -> str | None:
    """A comparison with a date or a time."""
    subject, value = condition.left, condition.right
    moment = moment_of(value)
    if moment and moment.endswith(" ago") and isinstance(condition, exp.GT | exp.GTE):
        return f"{say(subject)} in the last {moment.removesuffix(' ago')}"
    if moment or (value.is_string and _DATE.match(value.name)):
        return f"{say(subject)} {_TIME_OPERATORS[type(condition)]} {say(value)}"
    return None


def _list(nodes: list[exp.Expr]) -> str:
    return ", ".join(map(say, nodes))


def _is_silent(condition: exp.Expr) -> bool:
    if not is_join_key(condition):
        return isinstance(condition, exp.Boolean) and condition.this
    return isinstance(condition.find_ancestor(exp.Join, exp.Select), exp.Join) or role_of(condition) is None


def _select(select: exp.Select) -> str:
    words = [*_definitions(select), "select"]
    if distinct := select.args.get("distinct"):
        words.append(f"one for each {say(distinct.args['on'])}" if distinct.args.get("on") else "distinct")
    words.append(_list(select.expressions))
    if sources := sources_of(select):
        words += ["from", say(sources[0]), *map(_join, select.args.get("joins") or [])]
    where = select.args.get("where")
    if where and not all(map(_is_silent, conditions_in(where.this, exp.And))):
        words += ["where", say(where)]
    if group := select.args.get("group"):
        words += ["for each", _list(list(group.iter_expressions()))]
    if having := select.args.get("having"):
        words += ["having", say(having)]
    if qualify := select.args.get("qualify"):
        words += ["keeping", say(qualify.this)]
    return " ".join(words + _ending(select))


def _definitions(query: exp.Query) -> list[str]:
    return [f"with {split_name(cte.alias)} as ({say(cte.this)})" for cte in query.ctes]


def _ending(query: exp.Expr) -> list[str]:
    words = []
    if order := query.args.get("order"):
        words += ["sorted by", _list(order.expressions)]
    if limit := limit_of(query):
        words += ["first", say(limit)]
    if offset := query.args.get("offset"):
        words += ["skipping", say(offset.expression)]
    return words


def _join(join: exp.Join) -> str:
    words = ["with or without" if join.side in ("LEFT", "FULL") else "with", say(join.this)]
    for condition in conditions_in(join.args.get("on"), exp.And):
        if is_join_key(condition) and (role := role_of(condition)):
            words.append(f"by {split_name(role.name)}")
        elif not _is_silent(condition):
            words.append(f"on {say(condition)}")
    return " ".join(words)


def _table(table: exp.Expr) -> str:
    """A table that one SELECT reads twice is told apart by a letter."""
    if not table.name:
        return _as_written(table.this)
    select = table.parent_select
    twins = [source for source in sources_of(select) if source.name.lower() == table.name.lower()] if select else []
    places = [place for place, twin in enumerate(twins) if twin is table]
    letter = f" {chr(ord('A') + places[0] % 26)}" if len(twins) > 1 and places else ""
    return split_name(table.name.rpartition(".")[2]) + letter


def _column(column: exp.Column) -> str:
    """A column keeps its table's name where the SELECT reads several, or where it belongs to an outer one."""
    name = "everything" if column.is_star else split_name(column.name)
    source, select = source_of(column), column.parent_select
    if not isinstance(source, exp.Table) or select is None:
        return name
    table = _table(source)
    if source.parent_select is not select:
        return f"outer {table} {name}"
    if len(sources_of(select)) == 1 or f"{name} ".startswith((f"{table} ", f"{table.removesuffix('s')} ")):
        return name
    return f"{table} {name}"


def _pattern(pattern: exp.Expr) -> str:
    core = pattern.name.strip("%")
    if not pattern.is_string or "%" in core or core == pattern.name:
        return f"like {say(pattern)}"
    if pattern.name.startswith("%"):
        return f'contains "{core}"' if pattern.name.endswith("%") else f'ends with "{core}"'
    return f'starts with "{core}"'


def _as_written(node: exp.Expr) -> str:
    """Any other construct keeps its SQL, around the plain forms of its columns, tables and conditions."""
    copy = node.copy()
    pending = list(zip(node.iter_expressions(), copy.iter_expressions(), strict=True))
    while pending:
        original, twin = pending.pop()
        if isinstance(original, exp.Column | exp.Table | exp.Query | exp.Predicate | exp.AggFunc | exp.Ordered):
            twin.replace(exp.Var(this=say(original)))
        elif isinstance(original, exp.Identifier):
            twin.replace(exp.Var(this=split_name(original.name)))
        else:
            pending += zip(original.iter_expressions(), twin.iter_expressions(), strict=True)
    return copy.sql(comments=False, normalize_functions="lower")
