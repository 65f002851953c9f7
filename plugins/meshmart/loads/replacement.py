"""Replaces a slice of a published table by writing only what differs, so that a rerun writes nothing."""

from collections.abc import Sequence
from datetime import date

from meshmart.checks.draft import Draft
from meshmart.core.column_types import INTEGER, Columns
from meshmart.core.statements import FALSE, TRUE, Sql, matching, no_rows, sql
from meshmart.state.session import Session

BATCH_COLUMN: Columns = {"_batch": INTEGER}
_ROWS_WORTH_SORTING = 5_000


class Replacement:
    """`old` has the published rows of the slice. After `compare`, `added` and `removed` give the difference.

    `unit` names columns that are never NULL. The rows that share their values are replaced together;
    without a unit, any difference replaces the whole table.
    """

    def __init__(self, session: Session, columns: Columns, unit: Sequence[str], published: Sql | None) -> None:
        """`published` is the FROM clause of the slice, whose table has the alias t; None where there is none yet."""
        self.session, self.columns, self.unit = session, columns, unit
        self.rows = self.growth = 0
        self._is_new = not published
        if published:
            query = sql("SELECT {names:t} FROM {published}", names=columns, published=published)
            self.old = session.warehouse.pull(query, columns)
        else:
            self.old = session.stage.create(no_rows(columns))

    def compare(self, rows: Sql) -> int:
        """Takes the slice's new rows. Returns how many rows are added, changed or removed."""
        stage = self.session.stage
        self.new = sql("SELECT {names} FROM ({rows})", names=self.columns, rows=rows)
        self.added, self.removed = self.new, self.old.rows
        if not self.old.count:
            self.rows = self.growth = stage.count(self.new)
            return self.rows
        added, removed = stage.differences(self.new, self.old, self.columns)
        self.added, self.removed, self.rows = added.rows, removed.rows, added.count + removed.count
        self.growth = added.count - removed.count
        if (key := self.session.step.declaration.key) and added.count and removed.count:
            both = "FROM {removed} AS r SEMI JOIN {added} AS a ON {on}"
            changed = stage.count(sql(both, removed=removed, added=added, on=matching(key, "r", "a")))
            self.rows -= min(added.count, changed)
        return self.rows

    @property
    def touched(self) -> Sql:
        return sql("({added}) UNION ALL ({removed})", added=self.added, removed=self.removed)

    def lost_columns(self, key: Sequence[str]) -> list[str]:
        """Those in which a removed row's value is not also in the row that takes its key."""
        if not (self.rows and self.old.count):
            return []
        lost = "COUNT(CASE WHEN {first:a} IS NULL OR {c:r} IS DISTINCT FROM {c:a} THEN 1 END)"
        query = sql(
            "SELECT {counts} FROM ({removed}) AS r LEFT JOIN ({added}) AS a ON {on}",
            counts=[sql(lost, c=name, first=next(iter(key or self.columns))) for name in self.columns],
            removed=self.removed,
            added=self.added,
            on=matching(key, "r", "a") if key else FALSE,
        )
        return [name for name, rows in zip(self.columns, self.session.stage.rows(query)[0], strict=True) if rows]

    def days(self, column: str | None) -> list[date]:
        if not (column and self.rows):
            return []
        query = sql("SELECT DISTINCT {column} FROM ({touched})", column=column, touched=self.touched)
        return [day for (day,) in self.session.stage.rows(query)]

    def numbered(self, batch_id: int, where: Sql = TRUE) -> Sql:
        """The new rows as they are stored."""
        numbered = "SELECT *, {batch_id} AS _batch FROM ({new}) AS n WHERE {where}"
        return sql(numbered, batch_id=batch_id, new=self.new, where=where)

    def _changed_units(self) -> tuple[Sql, Sql]:
        """A condition for the new rows that are written, and a query for the units whose published rows go."""
        touched = sql("SELECT DISTINCT {unit} FROM ({touched})", unit=self.unit, touched=self.touched)
        units, stale = self.session.stage.create(touched), "FROM {units} AS u SEMI JOIN {old} AS o ON {on}"
        return (
            sql("EXISTS (FROM {units} AS u WHERE {on})", units=units, on=matching(self.unit, "u", "n")),
            sql(stale, units=units, old=self.old, on=matching(self.unit, "u", "o")),
        )

    def draft(self, batch_id: int, stays: Sql = TRUE) -> Draft:
        """The table as `write` would leave it, or a swap if there is none yet. Other rows go unless they `stay`."""
        columns = self.columns | BATCH_COLUMN
        kept = sql("SELECT * FROM {table} WHERE {stays}", table=self.session.table, stays=stays)
        if self._is_new or (self.rows and self.old.count and not self.unit):
            return Draft(columns, None, self.numbered(batch_id))
        if not (self.rows and self.old.count):
            return Draft(columns, kept, self.numbered(batch_id) if self.rows else None)
        where, stale = self._changed_units()
        return Draft(columns, kept, self.numbered(batch_id, where), stale, {c: columns[c] for c in self.unit})

    def write(self, batch_id: int, key: Sequence[str]) -> None:
        """Part of the batch's transaction."""
        if not self.rows:
            return
        warehouse, table, where = self.session.warehouse, self.session.table, TRUE
        if self.old.count and self.unit:
            where, stale = self._changed_units()
            if (units := warehouse.stage.create(stale)).count:
                warehouse.remove(table, units, {name: self.columns[name] for name in self.unit})
        elif self.old.count:
            warehouse.execute(sql("DELETE FROM {table}", table=table))
        order = key if self.rows >= _ROWS_WORTH_SORTING else ()
        warehouse.append(table, self.numbered(batch_id, where), self.columns | BATCH_COLUMN, order)
