"""Sees from a query which dates of a table it can read, so that the other partitions are not even listed."""

import re
from collections.abc import Collection

from sqlglot import exp


def dates_read(mention: exp.Table, column: str, dates: Collection[str]) -> set[str] | None:
    """Those of the dates that the WHERE right above a table lets through. None means that it cannot tell."""
    select, alias = mention.parent_select, mention.args.get("alias")
    if not (select and mention.parent is select.args.get("from_") and (where := select.args.get("where"))):
        return None
    has_other_columns = (alias and alias.columns) or any(map(mention.args.get, ("joins", "pivots")))
    if has_other_columns or any(map(select.args.get, ("joins", "laterals"))):
        return None
    passed = [
        found
        for condition in _conditions(where.this)
        if _is_column(condition.args.get("this"), column, mention) and (found := _passing(condition, dates)) is not None
    ]
    return set.intersection(*passed) if passed else None


def _conditions(node: exp.Expr) -> list[exp.Expr]:
    node = node.unnest()
    return [one for part in node.flatten() for one in _conditions(part)] if isinstance(node, exp.And) else [node]


def _is_column(node: object, column: str, mention: exp.Table) -> bool:
    return isinstance(node, exp.Column) and node.name == column and node.table in ("", mention.alias_or_name)


def _passing(condition: exp.Expr, dates: Collection[str]) -> set[str] | None:
    given = {name for name, value in condition.args.items() if value}
    if isinstance(condition, exp.In) and given == {"this", "expressions"}:
        listed = set(map(_date, condition.expressions))
        return None if None in listed else {one for one in dates if one in listed}
    if isinstance(condition, exp.Between) and given == {"this", "low", "high"}:
        low, high = _date(condition.args["low"]), _date(condition.args["high"])
        return {one for one in dates if low <= one <= high} if low and high else None
    return None


def _date(node: exp.Expr) -> str | None:
    """As a partition is named."""
    if not (isinstance(node, exp.Cast) and node.to.is_type("date") and node.this.is_string):
        return None
    return node.name if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", node.name) else None
