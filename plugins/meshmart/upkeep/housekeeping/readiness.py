"""Whether the tables that a flow's reports read are built and current."""

from meshmart.declarations.project import checkpoint_of, table_behind
from meshmart.run import Run
from meshmart.state.status import table_statuses
from meshmart.statements import sql
from meshmart.upkeep.housekeeping import is_set_up
from meshmart.upkeep.housekeeping.freshness import stale_tables

_LAST_STEP = "SELECT status FROM meta_run_log WHERE table_name = {name:value} ORDER BY started_at DESC LIMIT 1"


def unready_inputs(run: Run, flow: str, must_be_fresh: bool) -> list[str]:
    """The reasons to wait. Tables that the reports do not rest on play no part."""
    if not is_set_up(run):
        return ["the warehouse has not been loaded yet"]
    project, reasons = run.project, []
    reports = (report for report in project.reports.values() if report.fields.flow == flow)
    selects = (select for report in reports for select in (report.select, *report.defaults.values()))
    read = {table_behind(name) for select in selects for name in select.inputs}
    needed = {table for table in project.steps if read & {table, *project.below(table)}}
    with run.reading() as warehouse:
        for status in table_statuses(project, warehouse):
            if status.table in needed and (status.pending or status.failure):
                reasons.append(f"{status.table}: {status.pending or 'its last step failed'}")
        for name in sorted({checkpoint_of(project.steps[table].layer) for table in needed}):
            if warehouse.value(sql(_LAST_STEP, name=name)) == "failed":
                reasons.append(f"{name}: its last step failed")
        if must_be_fresh:
            reasons += [why for table, why in stale_tables(project, warehouse).items() if table in needed]
    return reasons
