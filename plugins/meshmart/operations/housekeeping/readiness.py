"""Whether the tables that a flow's reports read are built and current."""

from meshmart.operations.housekeeping import is_set_up
from meshmart.operations.housekeeping.freshness import stale_tables
from meshmart.project.steps import checkpoint_of
from meshmart.runtime.run import Run
from meshmart.state.ledger import Ledger
from meshmart.state.status import table_statuses


def unready_inputs(run: Run, flow: str, must_be_fresh: bool) -> list[str]:
    """The reasons to wait. Tables that the reports do not rest on play no part."""
    if not is_set_up(run):
        return ["the warehouse has not been loaded yet"]
    project, reasons = run.project, []
    read = {table for report in project.reports.values() if report.fields.flow == flow for table in report.tables}
    needed = {table for table in project.steps if read & {table, *project.below(table)}}
    with run.reading() as warehouse:
        for status in table_statuses(project, warehouse):
            if status.table in needed and (status.pending or status.has_failed or status.is_blocked):
                reasons.append(f"{status.table}: {status.pending or 'its last step failed'}")
        # All flows share a checkpoint, which sets a table's batch back to 0 while that table fails it.
        states = Ledger(warehouse).states()
        for table in sorted(needed):
            name = checkpoint_of(project.steps[table].layer)
            if name in states and states[name].used.get(table) == 0 and states[table].last_batch:
                reasons.append(f"{table}: it failed {name}")
        if must_be_fresh:
            reasons += [why for table, why in stale_tables(project, warehouse).items() if table in needed]
    return reasons
