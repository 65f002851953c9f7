"""meta_quarantine holds the rows that are bad now. A row leaves it when it, or the rule that it broke, is corrected."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from meshmart.core.column_types import INTEGER, Columns
from meshmart.core.statements import TRUE, Sql, Staged, any_of, each, literal, no_rows, sql
from meshmart.state.ledger import LIVE
from meshmart.state.row_ids import quarantine_id
from meshmart.state.schema import META
from meshmart.state.session import Session

BROKEN_LINE = "_line"
"""In `row_data`, the text of a line that could not be split into columns."""

_COLUMNS = META["meta_quarantine"].columns
_KNOWN = {name: _COLUMNS[name] for name in ("row_id", "table_name", "row_key", "scope", "is_blocked")}
_BAD = {"_row": INTEGER} | {name: _COLUMNS[name] for name in ("row_key", "reasons", "row_data", "scope", "row_id")}


def key_text(key: Sequence[str]) -> Sql:
    """SQL for a row's key as text: the value itself, or a JSON list of several. NULL if a part is missing."""
    if not key:
        return sql("CAST(NULL AS VARCHAR)")
    parts = each("CAST({c} AS VARCHAR)", key)
    if len(key) == 1:
        return parts[0]
    missing = any_of(each("{c} IS NULL", key))
    return sql("CASE WHEN NOT {missing} THEN CAST(to_json([{parts}]) AS VARCHAR) END", missing=missing, parts=parts)


def key_values(key: Columns) -> list[Sql]:
    """SQL for the key columns again, from `row_key`."""
    part = "row_key" if len(key) == 1 else "json_extract_string(row_key, {at})"
    return [
        sql(f"TRY_CAST({part} AS {{type}}) AS {{c}}", at=at, type=type, c=c) for at, (c, type) in enumerate(key.items())
    ]


def row_text(columns: Iterable[str]) -> Sql:
    return sql("CAST(json_object({pairs}) AS VARCHAR)", pairs=each("{c:value}, CAST({c} AS VARCHAR)", columns))


class Quarantine:
    """The bad rows of one batch, once they are collected, and the rows that are held already."""

    bad: Staged

    def __init__(self, session: Session, related: Sequence[str] = ()) -> None:
        self.session = session
        held = sql("FROM meta_quarantine WHERE table_name IN ({tables:value})", tables=[session.table, *related])
        self._holds_any = bool(session.warehouse.rows(sql("SELECT 1 {held} LIMIT 1", held=held)))
        if self._holds_any:
            self._held = session.warehouse.pull(sql("SELECT {names} {held}", names=_KNOWN, held=held), _KNOWN)

    @cached_property
    def _held(self) -> Staged:
        return self.session.stage.create(no_rows(_KNOWN))

    @property
    def rows(self) -> int:
        return self.bad.count

    def collect(self, failures: Sql, rows: Sql, row_key: Sql, row_data: Sql, scope: Sql | None = None) -> None:
        """`rows` has `_row`, and whatever the three expressions need."""
        if not self.session.stage.count(failures):
            self.bad = self.session.stage.create(no_rows(_BAD))
            return
        self.bad = self.session.stage.create(
            sql(
                """
                WITH explained AS (
                    SELECT _row, string_agg(reason, '; ' ORDER BY position) AS _reasons FROM ({failures}) GROUP BY _row
                ), described AS (
                    SELECT _row, {row_key} AS row_key, _reasons AS reasons, {row_data} AS row_data,
                           COALESCE({scope}, '') AS scope
                    FROM ({rows}) JOIN explained USING (_row)
                )
                SELECT *, {row_id} AS row_id FROM described
                """,
                failures=failures,
                rows=rows,
                row_key=row_key,
                row_data=row_data,
                scope=scope or literal(LIVE),
                row_id=quarantine_id(self.session.table),
            ),
        )

    @property
    def unjudged(self) -> Sql:
        """The bad rows that neither their day nor an earlier one has brought. Only these count towards a share."""
        return sql(
            "SELECT * FROM {bad} AS b "
            "ANTI JOIN (FROM {held} WHERE NOT is_blocked) AS by_key ON b.row_key = by_key.row_key "
            "AND (by_key.scope <= b.scope OR by_key.table_name <> {table:value}) "
            "ANTI JOIN (FROM {held} WHERE NOT is_blocked) AS by_id ON b.row_id = by_id.row_id",
            bad=self.bad,
            held=self._held,
            table=self.session.table,
        )

    def _released(self, covered: Sql) -> Staged:
        released = """SELECT row_id FROM {held} WHERE table_name = {table:value} AND {covered}
                      AND (is_blocked OR row_id NOT IN (SELECT row_id FROM {bad}))"""
        query = sql(released, held=self._held, bad=self.bad, table=self.session.table, covered=covered)
        return self.session.stage.create(query)

    def _arrivals(self, released: Staged) -> Sql:
        query = "FROM {bad} ANTI JOIN (FROM {held} ANTI JOIN {released} USING (row_id)) USING (row_id)"
        return sql(query, bad=self.bad, held=self._held, released=released)

    def differences(self, covered: Sql = TRUE) -> int:
        released = self._released(covered)
        return released.count + self.session.stage.count(self._arrivals(released))

    def write(self, batch_id: int, covered: Sql = TRUE, is_blocked: bool = False) -> None:
        """Replaces the held rows that `covered` picks by `row_key` and `scope`. A blocked batch releases nothing."""
        if not (self._holds_any or self.rows):
            return
        released = self._released(sql("is_blocked AND {covered}", covered=covered) if is_blocked else covered)
        if released.count:
            self.session.warehouse.remove("meta_quarantine", released, {"row_id": _COLUMNS["row_id"]})
        rows = sql(
            "SELECT *, {table:value} AS table_name, {is_blocked} AS is_blocked, {batch_id} AS batch_id {arrivals}",
            table=self.session.table,
            is_blocked=is_blocked,
            batch_id=batch_id,
            arrivals=self._arrivals(released),
        )
        self.session.warehouse.append("meta_quarantine", rows, _COLUMNS)
