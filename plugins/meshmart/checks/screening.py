"""The commonest checks as conditions on the stage, which spare a batch the import of Great Expectations.

A check is plain if nothing about it could be a mistake, and its column's type holds each of its values exactly.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from meshmart.checks.values import domain_of, typed
from meshmart.core.business_time import TICK, Clock
from meshmart.core.column_types import Columns, ColumnType
from meshmart.core.statements import Sql, all_of, literal, sql
from meshmart.engines.stage import Stage
from meshmart.project.tables import Check

_UNIQUE = "column_values_to_be_unique"
_OWN_ARGUMENTS = {
    "column_values_to_be_null": set(),
    "column_values_to_not_be_null": set(),
    "column_values_to_be_between": {"min_value", "max_value", "strict_min", "strict_max"},
    "column_values_to_be_in_set": {"value_set"},
    "column_values_to_not_be_in_set": {"value_set"},
    _UNIQUE: set[str](),
}
_MOST_MEMBERS = 1000


class _NotPlainError(ValueError):
    pass


@dataclass(frozen=True)
class Screen:
    judged: Sql
    suspects: Sql
    """Both are counts over a batch."""
    is_unexpected: Sql | None = None
    """Of one row. None where that depends on the other rows."""


@dataclass(frozen=True)
class Tally:
    judged: int
    """Without the rows that a `row_condition` leaves out. Most expectations also pass over NULL."""
    crash: str
    unexpected: Sql | None
    """A query for the `_row` of each unexpected row, if there is any."""


def screen_of(check: Check, columns: Columns, clock: Clock) -> Screen | None:
    """None for a check that is not plain."""
    arguments, own = check.arguments, _OWN_ARGUMENTS.get(check.expect)
    name, mostly = arguments.pop("column", None), arguments.pop("mostly", 1)
    if own is None or name not in columns or arguments.keys() - own:
        return None
    if type(mostly) not in (int, float) or not 0 <= mostly <= 1:
        return None
    known = sql("COUNT({c})", c=name)
    if check.expect == _UNIQUE:
        return Screen(known, sql("{known} - COUNT(DISTINCT {c})", known=known, c=name))
    with suppress(ValueError, OverflowError):
        is_bad = _is_unexpected(check.expect, name, arguments, columns[name], clock)
        suspects = sql("COUNT(CASE WHEN {is_bad} THEN 1 END)", is_bad=is_bad)
        return Screen(known if own else Sql("COUNT(*)"), suspects, is_bad)
    return None


def screened(stage: Stage, checks: Sequence[Check], columns: Columns, clock: Clock, rows: Sql) -> dict[int, Tally]:
    """By their positions, the plain checks. One for uniqueness is left out if a value repeats."""
    screens = {at: screen for at, check in enumerate(checks) if (screen := screen_of(check, columns, clock))}
    if not screens:
        return {}
    counts = [count for screen in screens.values() for count in (screen.judged, screen.suspects)]
    (found,) = stage.rows(sql("SELECT {counts} FROM ({rows})", counts=counts, rows=rows))
    tallies = {}
    for (at, screen), judged, suspects in zip(screens.items(), found[::2], found[1::2], strict=True):
        if not suspects:
            tallies[at] = Tally(judged, "", None)
        elif is_bad := screen.is_unexpected:
            tallies[at] = Tally(judged, "", sql("SELECT _row FROM ({rows}) WHERE {is_bad}", rows=rows, is_bad=is_bad))
    return tallies


def _is_unexpected(expect: str, name: str, arguments: dict[str, Any], column: ColumnType, clock: Clock) -> Sql:
    if expect.endswith("_null"):
        return sql("{c} IS NULL" if "_not_" in expect else "{c} IS NOT NULL", c=name)
    if expect.endswith("_set"):
        if not isinstance(members := arguments.get("value_set"), list) or not 0 < len(members) <= _MOST_MEMBERS:
            raise _NotPlainError
        listed = [_constant(_stored(member, column, clock), column) for member in members]
        return sql("{c} IN ({listed})" if "_not_" in expect else "{c} NOT IN ({listed})", c=name, listed=listed)
    given = {side: value for side in ("min", "max") if (value := arguments.get(f"{side}_value")) is not None}
    bounds = {side: _stored(value, column, clock) for side, value in given.items()}
    strict = {side: arguments.get(f"strict_{side}", False) for side in ("min", "max")}
    if column.kind == "text" or not bounds or not all(isinstance(one, bool) for one in strict.values()):
        raise _NotPlainError
    if len(bounds) == 2 and bounds["min"] > bounds["max"]:
        raise _NotPlainError
    signs = {"min": Sql(">" if strict["min"] else ">="), "max": Sql("<" if strict["max"] else "<=")}
    within = (sql("{c} {sign} {v}", c=name, sign=signs[side], v=_constant(bounds[side], column)) for side in bounds)
    return sql("NOT {within}", within=all_of(within))


def _stored(declared: object, column: ColumnType, clock: Clock) -> Any:
    """The value of the column's type that equals a declared one."""
    if (value := typed(declared, domain_of(column), clock)) is None:
        raise _NotPlainError
    match column.kind:
        case "text" if value.isprintable():
            return value
        case "date":
            return date.fromisoformat(str(declared))
        case "timestamp" | "date or timestamp":
            return datetime(1970, 1, 1) + value * TICK
        case "boolean" if value in (0, 1):
            return bool(value)
        case "integer" | "decimal" if abs(value.adjusted()) < 100:
            units = Fraction(value) * 10**column.scale
            if units.denominator == 1 and abs(units) < (10**column.size if column.size else 2**63):
                return Decimal(f"{units}e-{column.scale}")
    raise _NotPlainError


def _constant(value: object, column: ColumnType) -> Sql:
    if isinstance(value, Decimal):
        return sql("CAST({digits:value} AS {type})", digits=format(value, "f"), type=column)
    return literal(value)
