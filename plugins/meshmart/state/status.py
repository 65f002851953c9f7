"""How fresh each table is, and what waits."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache

from meshmart.declarations.project import Project
from meshmart.engines import Warehouse
from meshmart.state.ledger import Ledger
from meshmart.statements import TRUE, sql


@dataclass(frozen=True)
class TableStatus:
    table: str
    kind: str
    fresh_as_of: datetime | None
    """The stamp of the oldest of the reads that the table is up to date with."""
    quarantined: int
    pending: str
    failure: str
    """Why the table's last step failed, if it did."""


def table_statuses(project: Project, warehouse: Warehouse) -> list[TableStatus]:
    ledger = Ledger(warehouse)
    states = ledger.states()

    def by_table(query: str) -> dict[str, tuple]:
        return {table: tuple(rest) for table, *rest in warehouse.rows(sql(query))}

    held = by_table("SELECT table_name, COUNT(*) FROM meta_quarantine GROUP BY table_name")
    waiting = by_table(
        "SELECT table_name, COUNT(*), MIN(day), MAX(day) FROM meta_day WHERE batch_id IS NULL GROUP BY table_name"
    )
    failures = by_table(
        "SELECT table_name, note FROM meta_run_log JOIN (SELECT table_name, MAX(started_at) AS started_at "
        "FROM meta_run_log GROUP BY table_name) AS latest USING (table_name, started_at) WHERE status = 'failed'"
    )

    @cache
    def freshness(table: str, batch_id: float) -> datetime | None:
        """Of the rows that a table had after a batch."""
        if table not in states:
            return None
        step, state = project.steps[table], states[table]
        is_latest = batch_id >= state.last_batch
        if step.layer != "ods":
            used = ((name, state.used.get(name, 0)) for name in step.upstream)
            found = (freshness(name, last if is_latest else min(last, batch_id)) for name, last in used)
            return min(filter(None, found), default=None)
        until = (
            "SELECT MIN(batch_id) FROM meta_batch WHERE table_name = {table:value} AND batch_id > {n} AND rows_out > 0"
        )
        changed = None if is_latest else warehouse.value(sql(until, table=table, n=batch_id))
        read = ledger.last_read(table, sql("batch_id < {changed}", changed=changed) if changed else TRUE)
        return read.stamp if read else None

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
        if table in waiting:
            pending.append("{} dates from {} to {}".format(*waiting[table]))
        statuses.append(
            TableStatus(
                table,
                step.kind,
                freshness(table, float("inf")),
                held.get(table, (0,))[0],
                "; ".join(pending),
                failures.get(table, ("",))[0],
            )
        )
    return statuses
