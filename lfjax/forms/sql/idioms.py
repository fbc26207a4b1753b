"""Flags, and times that are counted from the present, in the ways that SQL's dialects spell them."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.words import split_name

_FLAGS = dict.fromkeys(("1", "t", "y", "true", "yes"), True) | dict.fromkeys(("0", "f", "n", "false", "no"), False)
_SQLITE_OFFSET = re.compile(r"([-+])(\d+) (\w+)")


def flag_of(subject: exp.Expr, value: exp.Expr) -> bool | None:
    """Whether a value says that a flag is set. Without TRUE or FALSE, only the column's name shows that it is one."""
    if isinstance(value, exp.Boolean):
        return bool(value.this)
    is_flag = isinstance(subject, exp.Column) and split_name(subject.name).startswith(("is ", "has "))
    return _FLAGS.get(value.name.lower()) if is_flag and isinstance(value, exp.Literal) else None


def moment_of(node: exp.Expr) -> str | None:
    """Such as "today" for CURRENT_DATE, and "30 days ago" for NOW() - INTERVAL '30' DAY."""
    if isinstance(node, exp.CurrentDate):
        return "today"
    if isinstance(node, exp.CurrentTimestamp):
        return "now"
    if isinstance(node, exp.Date | exp.AtTimeZone) and moment_of(node.this) == "now":
        return "today" if isinstance(node, exp.Date) else "now"
    if isinstance(node, exp.Anonymous):
        return _called(node.name.lower(), [argument.name for argument in node.expressions])
    if isinstance(node, exp.Sub | exp.Add | exp.DateSub | exp.DateAdd) and moment_of(node.this) in ("today", "now"):
        interval = node.expression if isinstance(node.expression, exp.Interval) else node
        amount = interval.this if isinstance(interval, exp.Interval) else node.expression
        back = isinstance(node, exp.Sub | exp.DateSub) != isinstance(amount, exp.Neg)
        if isinstance(amount, exp.Literal | exp.Neg) and amount.name.isdecimal() and (unit := interval.text("unit")):
            return _shifted(amount.name, unit, back=back)
    return None


def _called(function: str, arguments: list[str]) -> str | None:
    """The functions that sqlglot leaves as they are written."""
    match function, arguments:
        case ("now", []) | ("datetime", ["now"]):
            return "now"
        case ("date" | "datetime", ["now", modifier]) if offset := _SQLITE_OFFSET.fullmatch(modifier):
            return _shifted(offset[2], offset[3], back=offset[1] == "-")
    return None


def _shifted(amount: str, unit: str, *, back: bool) -> str:
    units = unit.lower().removesuffix("s") + ("" if amount == "1" else "s")
    return f"{amount} {units} {'ago' if back else 'from now'}"
