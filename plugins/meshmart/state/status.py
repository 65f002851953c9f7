"""How fresh each table is, and what waits."""

from dataclasses import dataclass
from datetime import datetime

from meshmart.declarations.project import Project
from meshmart.engines import Warehouse
from meshmart.state.ledger import Ledger
from meshmart.statements import sql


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
    states = Ledger(warehouse).states()

    def by_table(query: str) -> dict[str, tuple]:
        return {table: tuple(rest) for table, *rest in warehouse.rows(sql(query))}

    stamps = by_table("SELECT table_name, MAX(stamp) FROM meta_batch WHERE status = 'accepted' GROUP BY table_name")
    held = by_table("SELECT table_name, COUNT(*) FROM meta_quarantine GROUP BY table_name")
    waiting = by_table(
        "SELECT table_name, COUNT(*), MIN(day), MAX(day) FROM meta_day WHERE batch_id IS NULL GROUP BY table_name"
    )
    failures = by_table(
        "SELECT table_name, note FROM meta_run_log JOIN (SELECT table_name, MAX(started_at) AS started_at "
        "FROM meta_run_log GROUP BY table_name) AS latest USING (table_name, started_at) WHERE status = 'failed'"
    )

    def taken_in(table: str, batch_id: int | None) -> datetime | None:
        """The freshness that a table had when it wrote a batch; with None, the one it has now."""
        step = project.steps[table]
        if table not in states:
            return None
        if step.layer == "ods" and batch_id is None:
            return stamps.get(table, (None,))[0]
        if step.layer == "ods":
            upto = """SELECT MAX(stamp) FROM meta_batch
                      WHERE table_name = {table:value} AND status = 'accepted' AND batch_id <= {upto}"""
            return warehouse.value(sql(upto, table=table, upto=batch_id))
        found = []
        for name in step.upstream:
            used = states[table].used.get(name, 0)
            is_current = batch_id is None and name in states and states[name].last_batch <= used
            found.append(taken_in(name, None if is_current else min(used, batch_id or used)))
        return min(filter(None, found), default=None)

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
                taken_in(table, None),
                held.get(table, (0,))[0],
                "; ".join(pending),
                failures.get(table, ("",))[0],
            )
        )
    return statuses
