"""Typed access to the state of tables, their batches and their days."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from itertools import islice
from typing import Any, Literal

from sqlglot import exp

from meshmart.core.business_time import now
from meshmart.core.statements import TRUE, Sql, among, sql
from meshmart.engines import Warehouse
from meshmart.state.request import Request
from meshmart.state.schema import META
from meshmart.state.tables import LoadState, State, TableState, typed_state

LIVE = "live"
PASSING = "passing"
"""The note of a live batch that is of no interest once the table has a later one."""
EXPIRED = "expired"
"""The note of a snapshot's read whose day has passed `keep_days`."""


@dataclass
class Batch:
    """One write, or one refusal to write. A batch with a stamp is a read of the source."""

    batch_id: int
    table_name: str
    run_id: str
    status: Literal["accepted", "blocked", "replaced", "discarded"] = "accepted"
    written_at: datetime = field(default_factory=now)
    rows_in: int = 0
    rows_out: int = 0
    rows_bad: int = 0
    note: str = ""
    stamp: datetime | None = None
    origin: str | None = None
    """LIVE, or the day of a dated export or an as-of read."""
    is_whole: bool | None = None
    digest: str | None = None
    fingerprint: str | None = None
    rows_judged: int | None = None
    """What a share of bad rows in this read is measured against."""
    rows_good: int | None = None
    """For a read of every row: how many of them ODS must hold."""
    affects_from: datetime | None = None
    """For a zipper's history: the earliest instant at which a key that it had before now reads differently."""
    load_id: str | None = None
    """Shared by the batches of one run, or of one round of a live loop. None before format 3."""
    read_at: datetime | None = None
    """When the rows were really read, where that is after the stamp."""


_parsed: dict[str, tuple[str, TableState]] = {}
"""By table, the stored text that was last read, and the state in it."""


def _shared_state(table: str, text: str) -> TableState:
    if (known := _parsed.get(table)) is None or known[0] != text:
        known = _parsed[table] = text, typed_state(json.loads(text))
    return known[1]


class Ledger:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self._tables = warehouse.state, warehouse

    def select(self, table: str, where: Sql = TRUE) -> list[dict[str, Any]]:
        """Columns that the stored format lacks are None."""
        shape = META[table]
        names, found = self.warehouse.query(sql("SELECT * FROM {table} WHERE {where}", table=table, where=where))
        rows = [dict.fromkeys(shape.columns) | dict(zip(names, row, strict=True)) for row in found]
        return sorted(rows, key=lambda row: [row[name] for name in shape.key])

    def insert(self, table: str, rows: Iterable[Mapping[str, object]]) -> None:
        names = list(META[table].columns)
        values = (sql("({row:value})", row=[row[name] for name in names]) for row in rows)
        while chunk := list(islice(values, 500)):
            self.warehouse.execute(
                sql("INSERT INTO {table} ({names}) VALUES {chunk}", table=table, names=names, chunk=chunk)
            )

    def delete(self, table: str, of: str, where: Sql = TRUE) -> None:
        self.warehouse.execute(
            sql("DELETE FROM {table} WHERE table_name = {of:value} AND {where}", table=table, of=of, where=where)
        )

    def states(self) -> dict[str, TableState]:
        saved = {row["table_name"]: typed_state(json.loads(row["state"])) for row in self.select("meta_table")}
        return {table: self._settled(table, state) for table, state in saved.items()}

    def shared_states(self) -> dict[str, TableState]:
        """Like `states`, for callers that change none of them. Only those stored anew are parsed again."""
        rows = sorted(self.warehouse.rows(sql("SELECT table_name, state FROM meta_table")))
        return {table: self._settled(table, _shared_state(table, text)) for table, text in rows}

    def _settled(self, table: str, state: TableState) -> TableState:
        if not (isinstance(state, LoadState) and state.reshaping):
            return state
        is_swapped = table in self._tables.tables() and self.described(table) != state.reshaping.before
        return state.reshaping.after if is_swapped else state.model_copy(update={"reshaping": None})

    def described(self, table: str) -> list[str]:
        _, columns = self._tables.query(exp.Describe(this=exp.table_(table, quoted=True)))
        return [f"{name} {type}" for name, type, *_ in columns]

    def stored_state(self, table: str) -> TableState | None:
        rows = self.select("meta_table", among("table_name", [table]))
        return self._settled(table, typed_state(json.loads(rows[0]["state"]))) if rows else None

    def state(self, table: str, type: type[State]) -> State:
        return state.as_type(type) if (state := self.stored_state(table)) else type()

    def save_state(self, table: str, state: TableState) -> None:
        self.delete("meta_table", table)
        self.insert("meta_table", [{"table_name": table, "state": state.model_dump_json()}])

    def new_batch(self, table: str, request: Request) -> Batch:
        """Numbers follow the order of commits, because batches are written under the warehouse's lock."""
        last = self.warehouse.value(sql("SELECT MAX(batch_id) FROM meta_batch")) or 0
        return Batch(last + 1, table, request.run_id, load_id=request.load_id or request.run_id)

    def save_batch(self, batch: Batch) -> None:
        self.delete("meta_batch", batch.table_name, among("batch_id", [batch.batch_id]))
        self.insert("meta_batch", [asdict(batch)])

    def save_passing(self, batch: Batch) -> None:
        """Takes the place of the table's last batch, if that was passing too."""
        last = sql("SELECT MAX(batch_id) FROM meta_batch WHERE table_name = {table:value}", table=batch.table_name)
        is_passing = sql(
            "batch_id = {last} AND note = {note:value} AND status = 'accepted'",
            last=self.warehouse.value(last),
            note=PASSING,
        )
        self.delete("meta_batch", batch.table_name, is_passing)
        self.insert("meta_batch", [asdict(batch) | {"note": PASSING}])

    def batches(self, where: Sql) -> list[Batch]:
        return [Batch(**row) for row in self.select("meta_batch", where)]

    def is_blocked(self, table: str) -> bool:
        """Whether its last batch was."""
        last = "SELECT status FROM meta_batch WHERE table_name = {table:value} ORDER BY batch_id DESC LIMIT 1"
        return bool(self.warehouse.value(sql(last, table=table)) == "blocked")

    def reads(self, table: str, status: str = "accepted", where: Sql = TRUE) -> list[Batch]:
        """In the order of their stamps."""
        of_table = "table_name = {table:value} AND status = {status:value} AND stamp IS NOT NULL AND {where}"
        found = self.batches(sql(of_table, table=table, status=status, where=where))
        return sorted(found, key=lambda read: read.stamp or datetime.min)

    def last_read(self, table: str, where: Sql = TRUE) -> Batch | None:
        latest = """table_name = {table:value} AND status = 'accepted' AND stamp IS NOT NULL AND {where}
                    ORDER BY stamp DESC LIMIT 1"""
        return next(iter(self.batches(sql(latest, table=table, where=where))), None)

    def days(self, table: str) -> dict[date, int | None]:
        """The last batch that changed each business date; None for a date that waits to be built."""
        return {row["day"]: row["batch_id"] for row in self.select("meta_day", among("table_name", [table]))}

    def mark_days(self, table: str, days: Sequence[date], batch_id: int | None) -> None:
        if days:
            self.delete("meta_day", table, among("day", days))
            self.insert("meta_day", ({"table_name": table, "day": day, "batch_id": batch_id} for day in days))
