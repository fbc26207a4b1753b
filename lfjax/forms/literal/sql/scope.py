"""The tables of one SELECT: how they are linked, whose rows the join has, and which conditions are whose."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlglot import exp

from lfjax.forms.literal.english import PREPOSITIONS, Unsayable, phrase, plural
from lfjax.forms.literal.sql.names import (
    is_key_name,
    is_own_key,
    key_stem,
    names_table,
    shortens_table,
    table_noun,
)
from lfjax.forms.sql.tree import conditions_in, source_of, sources_of
from lfjax.forms.words import word_set

_CLAUSES = word_set("with with_ distinct expressions from from_ joins where group having order limit offset")


@dataclass(eq=False)
class Table:
    noun: str
    query: exp.Expr | None = None
    """What makes its rows, for a CTE or a subquery."""
    optional: bool = False
    """On the right of a LEFT JOIN."""
    absent: bool = False
    """Optional, and the WHERE keeps only the rows that found no match in it."""
    keys: set[str] = field(default_factory=set)
    links: list[Link] = field(default_factory=list)
    conditions: list[exp.Expr] = field(default_factory=list)

    def has_key(self, column: exp.Expr) -> bool:
        return column.name.lower() in self.keys or is_own_key(column.name, self.noun)

    @property
    def noun_in_role(self) -> str:
        nouns = [link.back.noun for link in self.links if link.back.role]
        return nouns[0] if len(nouns) == 1 else self.noun


class Link(NamedTuple):
    """A join's equality, seen from one of its tables."""

    table: Table
    column: exp.Column
    other: Table
    other_column: exp.Column

    @property
    def back(self) -> Link:
        return Link(self.other, self.other_column, self.table, self.column)

    @property
    def refers(self) -> bool:
        """Whether a row has at most one match in the other table."""
        return self.other.has_key(self.other_column)

    @property
    def role(self) -> str:
        """What a foreign key says beyond the table that it refers to: "winner" for winner_id."""
        stem = key_stem(self.column.name)
        if not self.refers or self.table.has_key(self.column) or stem == key_stem(self.other_column.name):
            return ""
        return "" if names_table(stem, self.other.noun) or shortens_table(stem, self.other.noun) else stem

    @property
    def noun(self) -> str:
        """The other table's noun in its role, as in "origin airport", or "manager" where a table refers to itself."""
        role, noun = self.role, self.other.noun
        if PREPOSITIONS & set(role.split()):
            return f'"{role}" {noun}'
        if role.endswith(noun) or (noun == self.table.noun and role.endswith(("er", "or", "ent"))):
            return role
        return phrase(role, noun)


@dataclass
class Scope:
    select: exp.Expr
    tables: dict[str, Table]
    """By alias, in lower case."""
    loose: list[exp.Expr] = field(default_factory=list)
    """The conditions that belong to no single table."""
    subject: Table | None = None
    """The table being spoken of, whose columns need no owner."""

    def about(self, table: Table | None) -> Scope:
        return replace(self, subject=table)

    @property
    def first(self) -> Table:
        return next(iter(self.tables.values()))

    def is_outer(self, column: exp.Column) -> bool:
        return bool(column.table) and column.table.lower() not in self.tables

    def owner(self, column: exp.Column) -> Table | None:
        """None where the query does not tell."""
        return self.first if len(self.tables) == 1 and not column.table else self.tables.get(column.table.lower())

    def columns(self, node: exp.Expr) -> list[exp.Column]:
        return [column for column in node.find_all(exp.Column) if column.parent_select is self.select]

    @property
    def grain(self) -> Table | None:
        """The table that has one row for each row of the join."""

        def determines(table: Table, parent: Table | None) -> bool:
            links = [link for link in table.links if link.other is not parent and not link.other.absent]
            return all(link.refers and determines(link.other, table) for link in links)

        return next((table for table in self.tables.values() if not table.absent and determines(table, None)), None)

    def counted(self) -> str:
        """What COUNT(*) counts, in the plural."""
        if (grain := self.grain) and not grain.optional:
            return plural(self.noun(grain))
        if len(self.tables) > 2 or any(table.optional for table in self.tables.values()):
            raise Unsayable("a count of rows that are no one table's")
        return f"{'-'.join(map(self.noun, self.tables.values()))} pairs"

    def noun(self, table: Table) -> str:
        """A table's noun, or the role that a key gives it."""
        nouns = {other: other.noun_in_role for other in self.tables.values()}
        if list(nouns.values()).count(nouns[table]) > 1:
            raise Unsayable("two tables that go by one noun")
        return nouns[table]


def only(node: exp.Expr, *arguments: str) -> None:
    """Refuses a node with any other argument, so that nothing is silently left unsaid."""
    if unknown := {name for name, value in node.args.items() if value} - set(arguments):
        raise Unsayable(f"{node.key} with {sorted(unknown)}")


def scope_of(select: exp.Expr) -> Scope:
    only(select, *_CLAUSES)
    sources = sources_of(select)
    scope = Scope(select, {source.alias_or_name.lower(): _table(source) for source in sources})
    if not sources or len(scope.tables) < len(sources) or not select.expressions:
        raise Unsayable("no table, or two with one name")
    tables = list(scope.tables.values())
    where = select.args.get("where")
    conditions = conditions_in(where and where.this, exp.And)
    for join, table in zip(select.args.get("joins") or [], tables[1:], strict=True):
        only(join, "this", "on", "kind", "side")
        if join.side not in ("", "LEFT") or join.kind not in ("", "INNER", "OUTER", "CROSS"):
            raise Unsayable("another kind of join")
        table.optional = join.side == "LEFT"
        for condition in conditions_in(join.args.get("on"), exp.And):
            if not table.optional:
                conditions.append(condition)
            elif not _add_link(condition, scope):
                if {scope.owner(column) for column in scope.columns(condition)} != {table}:
                    raise Unsayable("an outer join's condition on another table")
                table.conditions.append(condition)
    for condition in conditions:
        _add_condition(condition, scope)

    reached = [scope.first]
    for table in reached:
        reached += [link.other for link in table.links if link.other not in reached]
    if len(set(reached)) < len(tables) or sum(len(table.links) for table in tables) != 2 * (len(tables) - 1):
        raise Unsayable("joins that form no tree")
    if any(table.optional and (len(table.links) > 1 or (table.conditions and not table.absent)) for table in tables):
        raise Unsayable("an outer join with conditions or further joins")
    return scope


def _table(source: exp.Expr) -> Table:
    if source.alias_column_names:
        raise Unsayable("renamed columns")
    only(source, "this", "alias", "db", "catalog")
    if isinstance(source, exp.Subquery):
        return Table("result", source.this)
    if not isinstance(source.this, exp.Identifier):
        raise Unsayable("a table function")
    ctes = {cte.alias.lower(): cte.this for cte in source.root().find_all(exp.CTE)}
    return Table(table_noun(source.name), None if source.text("db") else ctes.get(source.name.lower()))


def _add_link(condition: exp.Expr, scope: Scope) -> bool:
    left, right = condition.this, condition.expression
    if not (isinstance(condition, exp.EQ) and isinstance(left, exp.Column) and isinstance(right, exp.Column)):
        return False
    one, other = scope.owner(left), scope.owner(right)
    if one is None or other is None or one is other:
        return False
    forward = Link(one, left, other, right)
    for link in (forward, forward.back):
        link.table.links.append(link)
        # A column that is named after the other table refers to its key, whatever that is called.
        stem = key_stem(link.column.name)
        is_short = is_key_name(link.column.name) and shortens_table(stem, link.other.noun)
        if (names_table(stem, link.other.noun) or is_short) and not shortens_table(stem, link.table.noun):
            link.other.keys.add(link.other_column.name.lower())
        # So does fac_id in faculty, unless it is a short form of the other table's name too.
        is_own = is_key_name(link.column.name) and len(stem) > 2 and shortens_table(stem, link.table.noun)
        if is_own and not link.other.noun.startswith(stem) and not link.other.has_key(link.other_column):
            link.table.keys.add(link.column.name.lower())
    return True


def _add_condition(condition: exp.Expr, scope: Scope) -> None:
    # A subquery's columns count too, where they are this SELECT's.
    inner = [one for one in condition.find_all(exp.Column) if (s := source_of(one)) and s.parent_select is scope.select]
    owners = {scope.owner(column) for column in scope.columns(condition) + inner if not scope.is_outer(column)}
    optional = [table for table in scope.tables.values() if table.optional]
    if optional and owners & {None, *optional}:
        table, column = owners.pop(), condition.this
        is_null = isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null)
        if not (table and is_null and isinstance(column, exp.Column)) or condition.args.get("negate"):
            raise Unsayable("a condition on a row that may be missing")
        if not table.has_key(column) and all(link.column != column for link in table.links):
            raise Unsayable("a null that may be the row's own")
        table.absent = True
    elif condition != exp.true() and not _add_link(condition, scope):
        table = owners.pop() if len(owners) == 1 else None
        (table.conditions if table else scope.loose).append(condition)
