"""Asks the source whether its rows bear a guess out. Only counts come back, and never a value."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from meshmart.core.business_time import FIRST_DAY, LAST_DAY
from meshmart.core.column_types import DATE, DOUBLE, TEXT, TIMESTAMP, Columns, ColumnType
from meshmart.operations.add.star import meanings
from meshmart.operations.add.star.schema import Reference, Table

Condition = sa.ColumnElement[bool]
_SAMPLE = 10_000
_CONDITIONS_A_QUERY = 500


class Evidence:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    def _row(self, query: sa.Executable) -> list[int]:
        try:
            return [int(number or 0) for number in self.connection.execute(query).one()]
        finally:
            # An open transaction would keep the shop from altering each table that was looked at.
            self.connection.rollback()

    def _counts(self, rows: sa.FromClause, conditions: Sequence[Condition]) -> list[int]:
        counts = [sa.func.count(sa.case((condition, 1))) for condition in conditions]
        parts = (counts[at : at + _CONDITIONS_A_QUERY] for at in range(0, len(counts), _CONDITIONS_A_QUERY))
        return [number for part in parts for number in self._row(sa.select(*part).select_from(rows))]

    def rows(self, table: Table) -> int:
        return self._row(sa.select(sa.func.count()).select_from(table.clause))[0]

    def is_key(self, table: Table, columns: Sequence[str]) -> bool:
        values = [table.columns[name] for name in columns]
        distinct = sa.select(*values).where(*(value.is_not(None) for value in values)).distinct().subquery()
        return self._row(sa.select(sa.func.count()).select_from(distinct))[0] == table.rows

    def with_emails(self, table: Table, columns: Sequence[str]) -> set[str]:
        if not columns:
            return set()
        sample = sa.select(*(table.columns[name] for name in columns)).limit(_SAMPLE).subquery()
        counts = self._counts(sample, [sa.cast(value, sa.Text).like("%_@_%.__%") for value in sample.c])
        return {name for name, count in zip(columns, counts, strict=True) if count}

    def matches(self, table: Table, column: str, parent: Table) -> tuple[int, int, bool]:
        """Of a sample's distinct values: how many there are, how many the parent has, and whether 0 is one it lacks."""
        value, other = table.columns[column], parent.clause.alias()
        sample = sa.select(value.label("value")).where(value.is_not(None)).limit(_SAMPLE).subquery()
        values = sa.select(sample.c.value).distinct().subquery()
        key = _in(other, parent, parent.key[0])
        is_zero = values.c.value == 0 if table.types[column].is_number else sa.false()
        joined = values.outerjoin(other, key == values.c.value)
        found, lacking, zeros = self._counts(joined, [key.is_not(None), key.is_(None), key.is_(None) & is_zero])
        return found + lacking - zeros, found, bool(zeros)

    def undated(self, table: Table, path: Sequence[Reference], columns: Sequence[str]) -> list[int]:
        """For each time column of the table at the end of a path, the rows to which it gives no business date."""
        tables = [table, *(reference.parent for reference in path)]
        aliases = [one.clause.alias() for one in tables]
        rows: sa.FromClause = aliases[0]
        for reference, child, (ours, theirs) in zip(path, tables, pairwise(aliases), strict=False):
            pairs = zip(reference.columns, reference.parent.key, strict=True)
            same = (_in(ours, child, a) == _in(theirs, reference.parent, b) for a, b in pairs)
            rows = rows.outerjoin(theirs, sa.and_(*same))
        # A day in from each end, which no time zone moves out of range.
        first, last = (sa.text(f"'{day}'") for day in (FIRST_DAY + timedelta(1), LAST_DAY - timedelta(1)))
        dated = [_in(aliases[-1], tables[-1], name).between(first, last) for name in columns]
        every, *counts = self._counts(rows, [sa.true(), *dated])
        return [every - count for count in counts]

    def loose_types(self, table: Table) -> Columns:
        """Where a column may hold anything, as in SQLite: the types of those whose values call for another."""
        choices = {name: _choices(table, name) for name in table.types if name not in table.opaque}
        misfits = [misfit for some in choices.values() for _, misfit in some]
        counts, found = iter(self._counts(table.clause, misfits)), {}
        for name, some in choices.items():
            fitting = [type for (type, _), count in zip(some, counts, strict=False) if not count]
            if some and (type := next(iter(fitting), TEXT)) != table.types[name]:
                found[name] = type
        # Text without values fits any type, and proves none.
        texts = [name for name in found if table.types[name] == TEXT]
        filled = self._counts(table.clause, [table.columns[name].is_not(None) for name in texts])
        empty = {name for name, count in zip(texts, filled, strict=True) if not count}
        return {name: type for name, type in found.items() if name not in empty}


def _in(alias: sa.FromClause, table: Table, column: str) -> sa.ColumnElement[Any]:
    return alias.c[list(table.columns).index(column)]


def _choices(table: Table, name: str) -> list[tuple[ColumnType, Condition]]:
    """Types from the narrowest on, each with the condition for a value that does not fit it."""
    value, type = table.columns[name], table.types[name]
    if type.is_time or (type == TEXT and meanings.is_time(table.words[name])):
        is_no_time = value.not_like("____-__-__%")
        return [(DATE, is_no_time | (sa.func.length(value) > 10))] * (type != TIMESTAMP) + [(TIMESTAMP, is_no_time)]
    if not type.is_number:
        return []
    is_no_number = sa.cast(value, sa.Numeric) != value
    is_finer = sa.func.abs(value - sa.func.round(value, type.scale)) > 1e-15 * sa.func.abs(value)
    return [(type, is_no_number | is_finer)] * (type != DOUBLE) + [(DOUBLE, is_no_number)]
