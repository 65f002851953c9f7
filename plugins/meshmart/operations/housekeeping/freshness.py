"""Finds the tables whose data is older than the project allows."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from meshmart.core.business_time import DAY, now
from meshmart.core.errors import DeclarationError, StaleError
from meshmart.core.statements import sql
from meshmart.core.suggestions import suggestion
from meshmart.engines import Warehouse
from meshmart.project.graph import SETTINGS_FILE, Project
from meshmart.runtime.run import Run
from meshmart.state.ledger import LIVE, Ledger
from meshmart.state.tables import LoadState


def check_freshness(run: Run) -> Iterator[str]:
    with run.reading() as warehouse:
        stale = stale_tables(run.project, warehouse)
    limit = f"{run.project.settings.alerts.stale_after_hours:g} hours"
    if stale:
        remedy = "Check that the DAGs which load these tables are unpaused and succeed, and that the exports arrive."
        raise StaleError("\n".join([f"Data is older than {limit}.", *stale.values(), remedy]))
    yield f"No loaded table is stale. The limit is {limit}."


def stale_tables(project: Project, warehouse: Warehouse) -> dict[str, str]:
    """A sentence for each table at which the delay arises. The tables below it are as old, and are not listed."""
    alerts, ledger, stale = project.settings.alerts, Ledger(warehouse), {}
    for table in set(alerts.may_be_stale) - project.tables.keys():
        problem = f"there is no table {table}. {suggestion(table, project.steps)}"
        raise DeclarationError(f"{SETTINGS_FILE}: alerts.may_be_stale: {problem}")
    oldest, states = now() - timedelta(hours=alerts.stale_after_hours), ledger.states()
    for table, step in project.steps.items():
        if table in alerts.may_be_stale or table not in states:
            continue
        if step.layer == "ods":
            read = ledger.last_read(table)
            is_live = read and read.origin == LIVE
            fresh = (
                read
                and read.stamp
                and (states[table].as_type(LoadState).watermark.fresh_as_of(read.stamp) if is_live else read.stamp)
            )
            # A day's export is stamped at midnight but made after it, and so waits a day for the next run.
            if fresh and fresh < (oldest if is_live else oldest - DAY):
                stale[table] = f"{table} shows the source as it was {_hours_since(fresh)} ago."
        for name in step.upstream:
            used = states[table].used.get(name, 0)
            if name in states and states[name].last_batch > used:
                since = _first_change(warehouse, name, used, states[name].last_batch)
                if since and since < oldest:
                    stale[table] = f"{table} has been behind {name} for {_hours_since(since)}."
    return stale


def _first_change(warehouse: Warehouse, table: str, after: int, last: int) -> datetime | None:
    query = """SELECT MIN(written_at) FROM meta_batch
               WHERE table_name = {table:value} AND batch_id > {after} AND (rows_out > 0 OR batch_id = {last})"""
    return warehouse.value(sql(query, table=table, after=after, last=last))


def _hours_since(moment: datetime) -> str:
    return f"{(now() - moment) / timedelta(hours=1):,.0f} hours"
