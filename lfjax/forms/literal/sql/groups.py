"""A SELECT with GROUP BY."""

from __future__ import annotations

import re

from sqlglot import exp

from lfjax.forms.literal.english import Unsayable, listed, phrase, plural
from lfjax.forms.literal.sql import clauses, ordering, terms
from lfjax.forms.literal.sql.request import Request
from lfjax.forms.literal.sql.scope import Scope, Table, only


def groups_request(scope: Scope) -> Request:
    select = scope.select
    only(select.args["group"], "expressions")
    keys = [terms.resolved(key) for key in select.args["group"].expressions]
    used = [*select.expressions, *(key.this for key in ordering.sort_keys(select))]
    used += [select.args["having"].this] if select.args.get("having") else []
    entity, root = _entity(keys, scope), _root(scope)
    for node in used:
        for column in [] if _is_key(terms.resolved(node), keys, scope) else terms.bare_columns(node, scope):
            if not _is_key(column, keys, scope) and not (entity and scope.owner(column) is entity):
                raise Unsayable("a column that has no single value in its group")

    request = _request(scope.about(entity or root), keys, entity)
    rest = clauses.restriction(scope.about(root), root, {entity, *terms.owners(keys + used, scope)})
    said = f" {request.opening} {request.thing} {request.ending} ".replace(",", "")
    if rest or not (f" {root.noun} " in said or f" {plural(root.noun)} " in said):
        among = phrase("among the", plural(root.noun), rest)
        request = request._replace(opening=f"{among}, {request.opening}".removesuffix(", "))
    return request


def _request(scope: Scope, keys: list[exp.Expr], entity: Table | None) -> Request:
    """What is asked of the groups, whichever rows they are made of."""
    select = scope.select
    columns = [terms.resolved(column) for column in select.expressions]
    shown_keys = [column for column in columns if _is_key(column, keys, scope)]
    shows_keys = not entity and all(_is_key(key, shown_keys, scope) for key in keys)
    asked = [column for column in columns if not (shows_keys and column in shown_keys)]

    count, best, ending = ordering.ranking(scope, as_top=True)
    if select.args.get("distinct") and not shows_keys:
        if select.args.get("limit"):
            raise Unsayable("a limit on distinct values of groups")
        ending += ", without repeats"
    kept = clauses.condition(select.args["having"].this, scope, "whose") if select.args.get("having") else ""
    many, group = count != "1", scope.noun(entity) if entity else _group_noun(keys, scope)
    subject = phrase(count, plural(group)) if many else group
    which = f"{best} among those {kept}" if best and kept else best or kept
    groups = phrase("the", subject, which)

    if not asked:
        has = re.fullmatch(r"with ((?:(?! with | whose ).)*)", which)
        question = f"which {subject} {'have' if many else 'has'} {has[1]}" if has else ""
        return Request(groups, many, ending=ending, question=question)
    if entity and all(isinstance(column, exp.Column) for column in asked):
        names = [terms.term(column, scope) for column in asked]
        thing = f"the {listed(map(plural, names) if many else names)} of {groups}"
        return Request(thing, many or len(names) > 1, ending=ending)
    thing = listed(terms.value(column, scope) for column in asked)
    if shows_keys and best:
        return Request(f"{groups}, along with {thing} for {'each' if many else 'it'}", many, ending=ending)
    each = phrase("for", "each of" if many else "", groups) if best else phrase("for each", group, kept)
    counted = terms.count_of(asked[0], scope) if len(asked) == 1 else None
    question = f"how many {counted} are there" if counted else ""
    if entity or shows_keys:
        return Request(thing, len(asked) > 1, each, ending, question)
    return Request(f"{thing} {each}", len(asked) > 1, "", ending, question and f"{question} {each}")


def _group_noun(keys: list[exp.Expr], scope: Scope) -> str:
    names = [terms.term(key, scope) for key in keys]
    if len(scope.tables) > 1 or names in (["name"], ["id"], ["type"], ["code"]):
        names = [terms.term(key, scope.about(None)) for key in keys]
    return names[0] if len(names) == 1 else f"combination of {listed(names)}"


def _root(scope: Scope) -> Table:
    """The table whose rows the conditions choose. "Students that have a dog" would let their other pets count."""
    if scope.grain and not scope.grain.optional:
        return scope.grain
    chosen = [table for table in scope.tables.values() if table.conditions and not table.optional]
    if len(chosen) > 1:
        raise Unsayable("conditions on rows that are no one table's")
    return chosen[0] if chosen else scope.first


def _is_key(node: exp.Expr, keys: list[exp.Expr], scope: Scope) -> bool:
    """Whether a node is one of the keys, or a column that an inner join makes equal to one."""
    if not isinstance(node, exp.Column):
        return node in keys
    links = [link for table in scope.tables.values() for link in table.links]
    inner_links = [link for link in links if not (link.table.optional or link.other.optional)]
    equals = [node, *(link.other_column for link in inner_links if _is_same(link.column, node))]
    return any(_is_same(key, column) for key in keys if isinstance(key, exp.Column) for column in equals)


def _is_same(one: exp.Column, other: exp.Column) -> bool:
    return one.name.lower() == other.name.lower() and len({one.table.lower(), other.table.lower()} - {""}) < 2


def _entity(keys: list[exp.Expr], scope: Scope) -> Table | None:
    """The table that has one row for each group, if the keys show that."""
    for table in scope.tables.values():
        own: list[exp.Expr] = [key for key in keys if isinstance(key, exp.Column) and scope.owner(key) is table]
        own += [link.column for link in table.links if _is_key(link.column, keys, scope)]
        if not table.optional and any(map(table.has_key, own)) and all(_is_key(key, own, scope) for key in keys):
            return table
    return None
