"""Replaces a slice of a published table by writing only what differs, so that a rerun writes nothing."""

from collections.abc import Sequence
from datetime import date

from meshmart.checks.draft import Draft
from meshmart.core.column_types import INTEGER, Columns
from meshmart.core.statements import TRUE, Sql, matching, no_rows, sql
from meshmart.runtime.run import Session

BATCH_COLUMN: Columns = {"_batch": INTEGER}


class Replacement:
    """The published rows of the slice are in stage_old; stage_added and stage_removed hold the difference.

    `unit` names columns that are never NULL. The rows that share their values are replaced together;
    without a unit, any difference replaces the whole table.
    """

    def __init__(self, session: Session, columns: Columns, unit: Sequence[str], published: Sql | None) -> None:
        """`published` is the FROM clause of the slice, whose table has the alias t; None where there is none yet."""
        self.session, self.columns, self.unit = session, columns, unit
        self.rows = self.old_rows = 0
        self._is_new = not published
        if published:
            query = sql("SELECT {names:t} FROM {published}", names=columns, published=published)
            self.old_rows = session.warehouse.pull("stage_old", query, columns)
        else:
            session.stage.create("stage_old", no_rows(columns))

    def compare(self, rows: Sql) -> int:
        """Takes the slice's new rows. Returns how many rows are added, changed or removed."""
        stage = self.session.stage
        self.new = sql("SELECT {names} FROM ({rows})", names=self.columns, rows=rows)
        self.added, self.removed = self.new, sql("FROM stage_old")
        if not self.old_rows:
            self.rows = stage.count(self.new)
            return self.rows
        self.added, self.removed = sql("FROM stage_added"), sql("FROM stage_removed")
        added = stage.create("stage_added", sql("{new} EXCEPT ALL FROM stage_old", new=self.new))
        removed = stage.create("stage_removed", sql("FROM stage_old EXCEPT ALL {new}", new=self.new))
        self.rows = added + removed
        if key := self.session.step.declaration.key:
            both = sql("FROM stage_removed AS r SEMI JOIN stage_added AS a ON {on}", on=matching(key, "r", "a"))
            self.rows -= min(added, stage.count(both))
        return self.rows

    @property
    def touched(self) -> Sql:
        return sql("({added}) UNION ALL ({removed})", added=self.added, removed=self.removed)

    def days(self, column: str | None) -> list[date]:
        if not column:
            return []
        query = sql("SELECT DISTINCT {column} FROM ({touched})", column=column, touched=self.touched)
        return [day for (day,) in self.session.stage.rows(query)]

    def numbered(self, batch_id: int, where: Sql = TRUE) -> Sql:
        """The new rows as they are stored."""
        numbered = "SELECT *, {batch_id} AS _batch FROM ({new}) AS n WHERE {where}"
        return sql(numbered, batch_id=batch_id, new=self.new, where=where)

    def _changed_units(self) -> tuple[Sql, Sql]:
        """A condition for the new rows that are written, and a query for the units whose published rows go."""
        units = sql("SELECT DISTINCT {unit} FROM ({touched})", unit=self.unit, touched=self.touched)
        self.session.stage.create("stage_units", units)
        return (
            sql("EXISTS (FROM stage_units AS u WHERE {on})", on=matching(self.unit, "u", "n")),
            sql("FROM stage_units AS u SEMI JOIN stage_old AS o ON {on}", on=matching(self.unit, "u", "o")),
        )

    def draft(self, batch_id: int, stays: Sql = TRUE) -> Draft:
        """The table as `write` would leave it, or a swap if there is none yet. Other rows go unless they `stay`."""
        columns = self.columns | BATCH_COLUMN
        kept = sql("SELECT * FROM {table} WHERE {stays}", table=self.session.table, stays=stays)
        if self._is_new or (self.rows and self.old_rows and not self.unit):
            return Draft(columns, None, self.numbered(batch_id))
        if not (self.rows and self.old_rows):
            return Draft(columns, kept, self.numbered(batch_id) if self.rows else None)
        where, stale = self._changed_units()
        return Draft(columns, kept, self.numbered(batch_id, where), stale, {c: columns[c] for c in self.unit})

    def write(self, batch_id: int, key: Sequence[str]) -> None:
        """Part of the batch's transaction."""
        if not self.rows:
            return
        warehouse, table, where = self.session.warehouse, self.session.table, TRUE
        if self.old_rows and self.unit:
            where, stale = self._changed_units()
            if warehouse.stage.create("stage_stale", stale):
                warehouse.remove(table, "stage_stale", {name: self.columns[name] for name in self.unit})
        elif self.old_rows:
            warehouse.execute(sql("DELETE FROM {table}", table=table))
        warehouse.append(table, self.numbered(batch_id, where), self.columns | BATCH_COLUMN, key)
