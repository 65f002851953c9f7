"""Compares a table with its SELECT in both directions. The rows stay in the stage."""

import re
from collections.abc import Iterable, Mapping

from sqlglot import exp

from meshmart.checks.quarantine import key_text
from meshmart.core.column_types import MAX_PRECISION, TEXT, Columns, ColumnType
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Sql, Staged, over, sql
from meshmart.operations.verify.account import DIFFERENCES, Account, Entry, Total
from meshmart.state.session import Session
from meshmart.state.tables import TableState

_EXAMPLES = 3
_IDENTIFIER = re.compile(r"(^|_)(id|key|no|code)$")


class Comparison:
    """For a dimension or a mart."""

    def __init__(self, session: Session, states: Mapping[str, TableState], personal: set[str]) -> None:
        assert session.step.select
        self.session, self.states, self.personal = session, states, personal
        self.warehouse, self.stage, self.select = session.warehouse, session.stage, session.step.select
        self.stored, self.key = states[session.table].columns, states[session.table].key
        self.columns = self._selected_columns()

    def _selected_columns(self) -> Columns:
        names, rows = self.warehouse.query(over(sql("SELECT * FROM selected LIMIT 0"), selected=self.select.tree))
        next(rows, None)
        if not {*self.key} <= {*names} <= {*self.stored}:
            raise MeshmartError(f"{self.select.file} has other columns than {self.session.table}.")
        return {name: self.stored[name] for name in names}

    def account(self, skips_quarantine: bool) -> Account:
        table = self.session.table
        held = "SELECT row_key FROM meta_quarantine WHERE table_name = {table:value} AND NOT is_blocked"
        self.held = self.warehouse.pull(sql(held, table=table), {"row_key": TEXT})
        query, skipped = self.without_quarantine() if skips_quarantine else (self.select.tree, 0)
        self.selected = self.warehouse.pull(query, self.columns)
        published = sql("SELECT {names} FROM {table}", names=self.stored, table=table)
        self.stored_rows = self.warehouse.pull(published, self.stored)
        unmatched = self.stage.create(Sql(" UNION ALL ".join(f"({rows})" for rows in self.unmatched())))
        totals = {Entry.SELECTED: Total(0), Entry.PUBLISHED: Total(0)}
        totals |= self._totals(entered(Entry.SELECTED, self.selected.rows), self.columns)
        totals |= self._totals(self.published(), self.stored)
        totals |= self._totals(unmatched.rows, self.columns)
        totals |= {Entry.UNCOMPUTED: Total(skipped)} if skipped else {}
        return Account(table, totals, *(self._differences(unmatched) if totals.keys() & DIFFERENCES else (0, [])))

    def without_quarantine(self) -> tuple[exp.Query, int]:
        """The SELECT, and how many rows it leaves out."""
        return self.select.tree, 0

    def published(self) -> Sql:
        """The table's rows, with `_entry`."""
        return entered(Entry.PUBLISHED, self.stored_rows.rows)

    def unmatched(self) -> list[Sql]:
        """The rows that one side lacks: the SELECT's columns, and `_entry`."""
        lacking = "SELECT {names} FROM {one} EXCEPT ALL SELECT {names} FROM {other}"
        unpublished = sql(lacking, names=self.columns, one=self.selected, other=self.stored_rows)
        unselected = sql(lacking, names=self.columns, one=self.stored_rows, other=self.selected)
        return [
            self.held_or(unpublished, sql("{entry:value}", entry=Entry.MISSING.value)),
            entered(Entry.UNEXPECTED, unselected),
        ]

    def held_or(self, rows: Sql, otherwise: Sql) -> Sql:
        """The quarantine knows a row by its key, and rows without one can only be counted.

        A key that is held several times, as a duplicate, has to repeat among these rows too.
        """
        return sql(
            """SELECT {names:r}, CASE
                   WHEN h._times = 1 OR h._times > 1 AND COUNT(*) OVER (PARTITION BY r._key) > 1 THEN {held:value}
                   WHEN r._key IS NULL AND row_number() OVER (PARTITION BY r._key ORDER BY {names:r}) <= {keyless}
                   THEN {held:value} ELSE {otherwise} END AS _entry
               FROM (SELECT *, {key} AS _key FROM ({rows})) AS r
               LEFT JOIN (SELECT row_key AS _held, COUNT(*) AS _times FROM {quarantine} GROUP BY row_key) AS h
               ON h._held = r._key""",
            names=self.columns,
            held=Entry.QUARANTINED.value,
            quarantine=self.held,
            keyless=self.stage.count(sql("FROM {held} WHERE row_key IS NULL", held=self.held)),
            otherwise=otherwise,
            key=key_text(self.key),
            rows=rows,
        )

    def _amounts(self, names: Iterable[str]) -> list[str]:
        """The sum of a single row is its value, so a personal column has none."""
        exact = (name for name in names if self.stored[name].kind in ("integer", "decimal"))
        return [name for name in exact if name not in (*self.key, *self.personal) and not _IDENTIFIER.search(name)]

    def _totals(self, rows: Sql, columns: Columns) -> dict[Entry, Total]:
        names = self._amounts(columns)
        sums = (
            sql("SUM(CAST({c} AS {wide}))", c=name, wide=ColumnType("decimal", MAX_PRECISION, columns[name].scale))
            for name in names
        )
        query = sql("SELECT _entry, {values} FROM ({rows}) GROUP BY _entry", values=[sql("COUNT(*)"), *sums], rows=rows)
        return {
            Entry(entry): Total(count, dict(zip(names, values, strict=True)))
            for entry, count, *values in self.stage.rows(query)
        }

    def _differences(self, unmatched: Staged) -> tuple[int, list[str]]:
        keys = sql(
            "SELECT {key} AS _key FROM {unmatched} WHERE _entry IN ({entries:value})",
            unmatched=unmatched,
            key=key_text(self.key),
            entries=[entry.value for entry in DIFFERENCES],
        )
        count = self.stage.value(sql("SELECT COUNT(DISTINCT _key) + COUNT(*) - COUNT(_key) FROM ({keys})", keys=keys))
        if self.personal.intersection(self.key):
            return count, []
        first = "SELECT DISTINCT _key FROM ({keys}) WHERE _key IS NOT NULL ORDER BY _key LIMIT {some}"
        return count, [key for (key,) in self.stage.rows(sql(first, keys=keys, some=_EXAMPLES))]


def entered(entry: Entry, rows: Sql) -> Sql:
    return sql("SELECT *, {entry:value} AS _entry FROM ({rows})", entry=entry.value, rows=rows)
