"""How fresh each table is, and what waits."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from meshmart.core.business_time import DAY, now
from meshmart.core.statements import TRUE, sql
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.steps import checkpoint_of
from meshmart.state.ledger import LIVE, Ledger
from meshmart.state.tables import FactState, FailedCheck, Flagged, LoadState, states_of


@dataclass(frozen=True)
class TableStatus:
    table: str
    kind: str
    fresh_as_of: datetime | None
    """Up to when the table has every new row of each source table above it. None if that cannot be said."""
    quarantined: int
    pending: str
    failure: str
    """Why the table's last step failed, if it did."""
    flagged: Flagged
    is_blocked: bool
    """Whether that step refused a batch."""
    held_back_by: list[str]
    failed_checks: list[FailedCheck]
    """The warnings of its last batch, and what its layer's checkpoint found in its published rows."""


def _landed_up_to(
    warehouse: Warehouse, table: str, state: LoadState, batch_id: float | None
) -> frozenset[datetime | None]:
    """For an ODS table after a batch, or now. Nothing, while it has had nothing to read."""
    ledger = Ledger(warehouse)
    until = "SELECT MIN(batch_id) FROM meta_batch WHERE table_name = {table:value} AND batch_id > {n} AND rows_out > 0"
    changed = None if batch_id is None else warehouse.value(sql(until, table=table, n=batch_id))
    read = ledger.last_read(table, sql("batch_id < {changed}", changed=changed) if changed else TRUE)
    if read and read.stamp:
        return frozenset([state.watermark.fresh_as_of(read.stamp) if read.origin == LIVE else read.stamp])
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


def _failures(warehouse: Warehouse) -> dict[str, _Failure]:
    """Of the tasks whose last step failed."""
    last = """SELECT table_name, run_id, started_at, ended_at, note FROM meta_run_log JOIN (
                  SELECT table_name, MAX(started_at) AS started_at FROM meta_run_log
                  WHERE started_at < {limit} GROUP BY table_name
              ) AS latest USING (table_name, started_at) WHERE status = 'failed'"""
    since = """SELECT status, MAX(written_at) FROM meta_batch
               WHERE table_name = {table:value} AND run_id = {run_id:value} AND written_at >= {start} GROUP BY status"""
    failures = {}
    # A step that was logged under a wrong clock would hide all later ones.
    for table, run_id, started_at, ended_at, note in warehouse.rows(sql(last, limit=now() + DAY)):
        written = dict[str, datetime](warehouse.rows(sql(since, table=table, run_id=run_id, start=started_at)))
        # A live loop logs each failure, and few of the steps that go well.
        if written.get("accepted", ended_at) <= ended_at:
            failures[table] = _Failure(note, "blocked" in written)
    return failures


def table_statuses(project: Project, warehouse: Warehouse) -> list[TableStatus]:
    ledger = Ledger(warehouse)
    states = ledger.states()
    loads, facts = states_of(LoadState, states), states_of(FactState, states)

    def by_table(query: str, **parts: object) -> dict[str, tuple]:
        return {table: tuple(rest) for table, *rest in warehouse.rows(sql(query, **parts))}

    held = by_table("SELECT table_name, COUNT(*) FROM meta_quarantine GROUP BY table_name")
    waiting = by_table(
        "SELECT table_name, COUNT(*), MIN(day), MAX(day) FROM meta_day WHERE batch_id IS NULL GROUP BY table_name"
    )
    failures = _failures(warehouse)
    failed_checks = {
        table: [
            check
            for name in (table, checkpoint_of(step.layer))
            if name in states
            for check in states[name].failed.get(table, ())
        ]
        for table, step in project.steps.items()
    }
    holders = {name: set(project.below(name)) for name in failures if name in project.steps}
    for table, checks in failed_checks.items():
        if any(check.blocks for check in checks):
            name, flows = checkpoint_of(project.steps[table].layer), project.flows_of[table]
            later = (one for one in project.below(name) if flows & project.flows_of.get(one, set()))
            holders.setdefault(name, set()).update(later)

    @cache
    def freshness(table: str, batch_id: float) -> frozenset[datetime | None]:
        """Of the rows that a table had after a batch, for each source table above it."""
        step, state = project.steps[table], states.get(table)
        if not state:
            return frozenset([None])
        is_latest = batch_id >= state.last_batch
        if table in loads:
            return _landed_up_to(warehouse, table, loads[table], None if is_latest else batch_id)
        used = ((name, state.used.get(name, 0)) for name in step.upstream)
        return frozenset().union(*(freshness(name, last if is_latest else min(last, batch_id)) for name, last in used))

    statuses = []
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
        statuses.append(
            TableStatus(
                table,
                step.kind,
                oldest(freshness(table, float("inf"))),
                held.get(table, (0,))[0],
                "; ".join(pending),
                failures[table].note if table in failures else "",
                facts[table].flagged if table in facts else Flagged(),
                table in failures and failures[table].is_block,
                [name for name, below in holders.items() if table in below],
                failed_checks[table],
            )
        )
    return statuses
