"""How fresh each table is, and what waits."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Annotated

from pydantic import BaseModel, Field

from meshmart.core.business_time import DAY, now
from meshmart.core.statements import TRUE, sql
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.steps import Step, checkpoint_of
from meshmart.state.ledger import LIVE, Ledger
from meshmart.state.tables import FactState, FailedCheck, Flagged, LoadState, TableState, states_of

LEFT_OUT = "left out"
"""In meta_run_log, the status of a table that a run's selection did not take."""


@dataclass(frozen=True)
class TableStatus:
    table: str
    kind: str
    rows: int | None = None
    """As stored, with every version. None until the table's next step, if that is not known."""
    fresh_as_of: datetime | None = None
    """Up to when the table has every new row of each source table above it. None if that cannot be said."""
    quarantined: int = 0
    pending: str = ""
    has_failed: bool = False
    """Whether the table's last step did."""
    failure: Annotated[str, Field(exclude=True)] = ""
    """Why. It may quote a column that is marked personal later, and so is not stored in a file."""
    flagged: Flagged = field(default_factory=Flagged)
    is_blocked: bool = False
    """Whether that step refused a batch, or another date's read is still refused."""
    warnings: list[FailedCheck] = field(default_factory=list)
    """Those of its own checks that stand."""
    audited: list[FailedCheck] = field(default_factory=list)
    """What its layer's checkpoint found in its published rows."""
    columns: Annotated[dict[str, str], Field(exclude=True)] = field(default_factory=dict)
    """With their types. The pages keep them by table, since a survey is written after every step."""
    is_left_out: bool = False
    """Whether a run of selected tables has passed it over since its last step."""

    @property
    def failed_checks(self) -> list[FailedCheck]:
        return [*self.warnings, *self.audited]


class Survey(BaseModel):
    """What the warehouse's state says at one moment."""

    warehouse: str = ""
    taken_at: datetime | None = None
    last_step_at: datetime | None = None
    tables: dict[str, TableStatus] = {}
    failed_checkpoints: list[str] = []
    """Those whose last step could not finish its checks."""

    def drop_unmasked_rows(self, personal: Mapping[str, Set[str]]) -> None:
        for status in self.tables.values():
            for checks in (status.warnings, status.audited):
                checks[:] = [check.masked_for(personal) for check in checks]


def _latest_reads(warehouse: Warehouse) -> dict[str, tuple[datetime, str | None]]:
    """The stamp and the origin of each table's latest read, if that was accepted."""
    query = """SELECT table_name, stamp, origin FROM meta_batch JOIN (
                   SELECT table_name, MAX(stamp) AS stamp FROM meta_batch GROUP BY table_name
               ) AS latest USING (table_name, stamp) WHERE status = 'accepted'"""
    return {table: (stamp, origin) for table, stamp, origin in warehouse.state.rows(sql(query))}


def _fresh_as_of(state: LoadState, stamp: datetime, origin: str | None) -> frozenset[datetime | None]:
    return frozenset([state.watermark.fresh_as_of(stamp) if origin == LIVE else stamp])


def _landed_up_to(
    warehouse: Warehouse, table: str, state: LoadState, batch_id: float | None
) -> frozenset[datetime | None]:
    """For an ODS table after a batch, or now. Nothing, while it has had nothing to read."""
    ledger = Ledger(warehouse)
    until = "SELECT MIN(batch_id) FROM meta_batch WHERE table_name = {table:value} AND batch_id > {n} AND rows_out > 0"
    changed = None if batch_id is None else warehouse.value(sql(until, table=table, n=batch_id))
    read = ledger.last_read(table, sql("batch_id < {changed}", changed=changed) if changed else TRUE)
    if read and read.stamp:
        return _fresh_as_of(state, read.stamp, read.origin)
    if state.last_batch:
        return frozenset([None])
    # An empty source leaves no read.
    if state.watermark.complete_at or ledger.reads(table, "blocked"):
        return frozenset([state.watermark.complete_at])
    return frozenset()


def oldest(times: Set[datetime | None]) -> datetime | None:
    return None if None in times else min(filter(None, times), default=None)


@dataclass(frozen=True)
class _Failure:
    note: str
    is_block: bool


def _last_steps(warehouse: Warehouse) -> tuple[dict[str, _Failure], datetime | None]:
    """The failures of the tasks whose last step failed, and when the last step of all ended."""
    last = """SELECT table_name, run_id, started_at, ended_at, note, status FROM meta_run_log JOIN (
                  SELECT table_name, MAX(started_at) AS started_at FROM meta_run_log
                  WHERE started_at < {limit} AND status <> {left_out:value} GROUP BY table_name
              ) AS latest USING (table_name, started_at)"""
    since = """SELECT status, MAX(written_at) FROM meta_batch
               WHERE table_name = {table:value} AND run_id = {run_id:value} AND written_at >= {start} GROUP BY status"""
    failures = {}
    # A step that was logged under a wrong clock would hide all later ones.
    steps = warehouse.rows(sql(last, limit=now() + DAY, left_out=LEFT_OUT))
    for table, run_id, started_at, ended_at, note, _ in (step for step in steps if step[-1] == "failed"):
        written = dict[str, datetime](warehouse.rows(sql(since, table=table, run_id=run_id, start=started_at)))
        # A live loop logs each failure, and few of the steps that go well.
        if written.get("accepted", ended_at) <= ended_at:
            failures[table] = _Failure(note, "blocked" in written)
    return failures, max((step[3] for step in steps), default=None)


def _left_out(warehouse: Warehouse) -> set[str]:
    query = """SELECT table_name FROM meta_run_log WHERE started_at < {limit} GROUP BY table_name
               HAVING MAX(started_at) = MAX(CASE WHEN status = {left_out:value} THEN started_at END)"""
    return {table for (table,) in warehouse.rows(sql(query, limit=now() + DAY, left_out=LEFT_OUT))}


def count_rows(warehouse: Warehouse, table: str) -> int:
    return int(warehouse.value(sql("SELECT COUNT(*) FROM {table}", table=table)))


def keep_counted(warehouse: Warehouse, table: str) -> TableState | None:
    """Counts a table once, after an upgrade or a write outside its step. Returns its state."""
    ledger = Ledger(warehouse)
    state = ledger.stored_state(table)
    if state and state.rows is None and table in warehouse.tables():
        state.counted = state.last_batch, count_rows(warehouse, table)
        with warehouse.transaction():
            ledger.save_state(table, state)
    return state


def own_status(warehouse: Warehouse, step: Step) -> TableStatus:
    """Only its columns, warnings and quarantined rows, which need no look at another table."""
    state = Ledger(warehouse).stored_state(step.table) or TableState()
    held = sql("SELECT COUNT(*) FROM meta_quarantine WHERE table_name = {table:value}", table=step.table)
    return TableStatus(
        step.table,
        step.kind,
        quarantined=warehouse.value(held),
        warnings=state.failed.get(step.table, []),
        columns={name: str(type) for name, type in state.columns.items()},
    )


def table_statuses(project: Project, warehouse: Warehouse) -> list[TableStatus]:
    return list(survey_of(project, warehouse).tables.values())


def survey_of(project: Project, warehouse: Warehouse) -> Survey:
    """Reads only the meta_* tables."""
    ledger = Ledger(warehouse)
    states = ledger.shared_states()
    loads, facts = states_of(LoadState, states), states_of(FactState, states)

    def by_table(query: str, **parts: object) -> dict[str, tuple]:
        return {table: tuple(rest) for table, *rest in warehouse.rows(sql(query, **parts))}

    held = by_table("SELECT table_name, COUNT(*) FROM meta_quarantine GROUP BY table_name")
    waiting = by_table(
        "SELECT table_name, COUNT(*), MIN(day), MAX(day) FROM meta_day WHERE batch_id IS NULL GROUP BY table_name"
    )
    failures, last_step_at = _last_steps(warehouse)
    left_out, latest_reads = _left_out(warehouse), _latest_reads(warehouse)

    @cache
    def freshness(table: str, batch_id: float) -> frozenset[datetime | None]:
        """Of the rows that a table had after a batch, for each source table above it."""
        step, state = project.steps[table], states.get(table)
        if not state:
            return frozenset([None])
        is_latest = batch_id >= state.last_batch
        if table in loads and is_latest and table in latest_reads:
            return _fresh_as_of(loads[table], *latest_reads[table])
        if table in loads:
            return _landed_up_to(warehouse, table, loads[table], None if is_latest else batch_id)
        used = ((name, state.used.get(name, 0)) for name in step.upstream)
        return frozenset().union(*(freshness(name, last if is_latest else min(last, batch_id)) for name, last in used))

    statuses = {}
    for table, step in project.steps.items():
        pending = []
        if table not in states:
            pending.append("not built yet")
        elif behind := [
            name
            for name in step.upstream
            if name in states and states[name].last_batch > states[table].used.get(name, 0)
        ]:
            pending.append(f"behind {', '.join(behind)}")
        if table in loads and loads[table].watermark.has_backlog:
            pending.append("a backlog in the source")
        if table in waiting:
            pending.append("{} dates from {} to {}".format(*waiting[table]))
        own, checkpoint = (states.get(name) or TableState() for name in (table, checkpoint_of(step.layer)))
        failure, blocked = failures.get(table), loads[table].blocked if table in loads else {}
        statuses[table] = TableStatus(
            table,
            step.kind,
            rows=states[table].rows if table in states else None,
            fresh_as_of=oldest(freshness(table, float("inf"))),
            quarantined=held.get(table, (0,))[0],
            pending="; ".join(pending),
            has_failed=failure is not None,
            failure=failure.note if failure else "",
            flagged=facts[table].flagged if table in facts else Flagged(),
            is_blocked=failure.is_block if failure else bool(blocked),
            warnings=[*own.failed.get(table, ())],
            audited=[*checkpoint.failed.get(table, ())],
            columns={name: str(type) for name, type in own.columns.items()},
            is_left_out=table in left_out,
        )
    for table, broken in project.broken.items():
        rows = states[table].rows if table in states else None
        statuses[table] = TableStatus(table, broken.kind, rows, quarantined=held.get(table, (0,))[0])
    stopped = [name for name in project.checkpoints if name in failures and not failures[name].is_block]
    return Survey(taken_at=now(), last_step_at=last_step_at, tables=statuses, failed_checkpoints=stopped)
