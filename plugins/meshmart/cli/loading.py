"""The commands that run steps."""

import sys
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from meshmart.cli.context import progress, run_here, say
from meshmart.cli.parameters import Env, Param, parameters_in
from meshmart.core.business_time import Window
from meshmart.core.errors import MeshmartError

if TYPE_CHECKING:
    from meshmart.runtime.run import Run
    from meshmart.state.session import Outcome

Accept = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TABLE", help="Waive this table's guards once: a mass deletion, many bad rows, another source."
    ),
]
Select = Annotated[
    list[str] | None,
    typer.Option(metavar="TABLE", help="Run only this table. +TABLE adds those above it, and TABLE+ those below."),
]


def _day(flag: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(flag, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)
    return option


def _show(outcome: "Outcome") -> None:
    say(f"{outcome.table:<28} {outcome.rows_in:>11,} in {outcome.rows_out:>11,} out  {outcome.note}".rstrip())


def run_steps(run: "Run", tables: list[str]) -> list["Outcome"]:
    from meshmart.runtime.runner import run_all

    with progress(len(tables)) as begin:
        return run_all(run, tables, begin, _show)


def _run_environment(run: "Run") -> None:
    from meshmart.runtime.environments import run_in_environment, settle
    from meshmart.runtime.runner import run_all

    with run.engine.kept_open():
        settled = settle(run)
        if settled.dropped:
            say(f"Dropped, as they no longer differ from production: {', '.join(settled.dropped)}.")
        if settled.edited_landings:
            say(f"Read as production has them, without their edits: {', '.join(settled.edited_landings)}.")
        with progress(len(settled.tasks)) as begin:
            run_all(run, settled.tasks, begin, _show, do=run_in_environment)
    if not run.project.tables.keys() & settled.tasks:
        say("No table was built: all of these are read from production.")


def run(
    flow: Annotated[
        str | None, typer.Argument(help="The name of any DAG but sales_live.", show_default="warehouse_daily")
    ] = None,
    first: Annotated[datetime | None, _day("--from", "The first business date to read and build.")] = None,
    last: Annotated[datetime | None, _day("--to", "The last business date, inclusive.")] = None,
    as_of: Annotated[datetime | None, _day("--as-of", "The source is a backup of the close of this day.")] = None,
    select: Select = None,
    env: Env = None,
    accept: Accept = None,
    param: Param = None,
) -> None:
    """Run a flow in this process. Without dates, load all that is not yet loaded."""
    from meshmart.operations.housekeeping import keep_house
    from meshmart.project.selection import selected_tables
    from meshmart.project.settings import DAILY_FLOW, LOAD_FLOWS
    from meshmart.reports import write_reports
    from meshmart.runtime.preflight import preflight

    window = Window(first and first.date(), last and last.date())
    current = run_here(window=window, as_of=as_of and as_of.date(), accept=frozenset(accept or ()), environment=env)
    flows = [*LOAD_FLOWS, *current.project.settings.flows, "olap_reports", "sales_mining", "housekeeping"]
    if env and (as_of or flow in ("olap_reports", "sales_mining", "housekeeping")):
        raise MeshmartError(
            "An environment only builds tables: it reads no source, and publishes nothing. "
            f"For a report on it: meshmart report NAME --env {env}"
        )
    # Selected tables, and those of an environment, are found in whichever flows they are.
    flow = flow or (None if select or env else DAILY_FLOW)
    if flow and flow not in flows:
        raise MeshmartError(f"There is no flow {flow}. Choose from: {', '.join(flows)}.")
    if param and flow not in ("olap_reports", "sales_mining"):
        raise MeshmartError("--param is for the flows olap_reports and sales_mining.")
    if select and flow in ("olap_reports", "sales_mining", "housekeeping"):
        raise MeshmartError(f"--select is for the flows that load tables, and {flow} loads none.")
    selected = selected_tables(current.project, select or (), flow)
    if flow in ("olap_reports", "sales_mining"):
        if current.project.reports_of(flow):
            print(write_reports(current, parameters_in(param), flow, current.run_id))
        else:
            say(f"Nothing to do: the project declares no reports of the flow {flow}.")
    elif not current.project.tables:
        say("Nothing to do: the project declares no tables. Add one: meshmart add TABLE --load KIND")
    elif flow == "housekeeping":
        keep_house(current, print)
    elif flow and flow not in current.project.flows:
        say(f"Nothing to do: no table is in the flow {flow}. Tables are in: {', '.join(current.project.flows)}.")
    elif env:
        _run_environment(replace(current, flow=flow, selected=selected))
    else:
        preflight(current := replace(current, flow=flow, selected=selected))
        run_steps(current, current.tasks)
        if left_out := current.left_out(current.project):
            say(f"Not selected, and so left as they were: {', '.join(left_out)}.")


def verify(
    repair: Annotated[bool, typer.Option("--repair", help="Land and publish what differs, then verify.")] = False,
    accept: Accept = None,
) -> None:
    """Compare every row of source, ODS, DW and DM, and each table with its SELECT. Exit 1 on a difference."""
    from meshmart.operations.verify import account_for
    from meshmart.reports.csv_text import write_csv
    from meshmart.runtime.preflight import preflight
    from meshmart.runtime.runner import compare_step, run_all

    current = run_here(accept=frozenset(accept or ()))
    tables = current.project.tasks
    preflight(current)
    if repair:
        run_steps(replace(current, full_refresh=True), tables)
    current.require_warehouse()
    with progress(len(tables)) as begin:
        outcomes = run_all(current, tables, begin, do=compare_step)
    unrepairable = []
    with current.engine.kept_open():
        for at, outcome in enumerate(outcomes):
            if account := account_for(current, outcome.table):
                say(str(account))
                unrepairable += [outcome.table] if account.problem and not outcome.changed else []
                outcomes[at] = account.added_to(outcome)
    rows = [(one.table, one.rows_in, one.rows_out, one.note) for one in outcomes]
    write_csv(sys.stdout, ("table", "rows_compared", "differences", "note"), rows, for_spreadsheets=False)
    if differing := [one.table for one in outcomes if one.changed]:
        remedy = "To mend them: meshmart verify --repair"
        if unrepairable:
            remedy = f"A rebuild would give {', '.join(unrepairable)} the same rows again: report this as a fault."
        raise MeshmartError(f"Differences in {', '.join(differing)}. {remedy}")
    say("Source, ODS, DW and DM agree.")


def rebuild(accept: Accept = None, env: Env = None) -> None:
    """Compute DW and DM again from ODS. The source is not read."""
    current = run_here(full_refresh=True, accept=frozenset(accept or ()), environment=env)
    if env:
        return _run_environment(current)
    current.require_warehouse()
    run_steps(current, [name for name in current.project.tasks if not name.startswith(("ods_", "checkpoint_ods"))])


def discard(batch: Annotated[int, typer.Argument(help="A read's number, from `meshmart batches`.")]) -> None:
    """Retract a bad read, and bring the tables below it up to date."""
    from meshmart.operations import discard as discarding
    from meshmart.pages import publish_freshness

    current = run_here()
    current.require_warehouse()
    table = discarding.discard(current, batch)
    say(f"Discarded batch {batch} of {table}.")
    with current.writing() as warehouse:
        publish_freshness(current, current, warehouse)
    # The facts that the read brought are meant to go.
    run_steps(replace(current, accept=frozenset([table])), current.project.below(table))
