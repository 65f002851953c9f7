"""The command that says how the warehouse stands."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from meshmart.cli.context import run_here
from meshmart.cli.parameters import Env
from meshmart.core.business_time import now

if TYPE_CHECKING:
    from meshmart.state.account import Account
    from meshmart.state.status import TableStatus
    from meshmart.state.tables import FailedCheck


def _lag(fresh_as_of: datetime | None) -> str:
    if not fresh_as_of:
        return ""
    seconds = max(0, (now() - fresh_as_of).total_seconds())
    units = ((172_800, 86_400, "days"), (7200, 3600, "h"), (120, 60, "min"))
    return next((f"{seconds / size:.0f} {unit}" for least, size, unit in units if seconds >= least), f"{seconds:.1f} s")


def _pending(account: "Account", one: "TableStatus") -> str:
    level, state = account.state_of(one.table)
    stopped = "blocked" if state == "fails an audit" else state if level == "bad" else ""
    held_back = f"held back by {', '.join(holders)}" if (holders := account.holding(one.table)) else ""
    left_out = "left out of the last run" if one.is_left_out else ""
    return "; ".join(filter(None, [stopped, held_back, one.pending, left_out])) or "nothing"


def _with_rows(sentence: str, check: "FailedCheck") -> str:
    from tabulate import tabulate

    if not (check.sample and check.sample.rows):
        return sentence
    return f"{sentence}\n{tabulate(check.sample.rows, check.sample.columns, disable_numparse=True, missingval='NULL')}"


def _remarks(account: "Account") -> Iterator[str]:
    for stop in account.stops:
        if stop.why == "mistake":
            yield f"{stop.headline}: {account.project.broken[stop.task].problem}"
        elif (one := account.tables.get(stop.task)) and one.failure:
            yield f"The last step of {one.table} failed: {one.failure.removeprefix(f'{one.table}: ')}"
        elif not account.refused_by(stop.task):
            yield f"{stop.headline}. Run again without dates to see why."
    for one in account.tables.values():
        for check in one.failed_checks:
            if check.blocks:
                yield _with_rows(
                    f"Blocked: in the published rows of {one.table}, {check}. The later layers wait.", check
                )
            else:
                yield _with_rows(f"Warning only, nothing is held back: in {one.table}, {check}.", check)
    if account.held_reports:
        yield f"Reports that are held back: {', '.join(account.held_reports)}."
    for name, problem in account.report_problems.items():
        yield f"The report {name} fails: {problem}"


def status(env: Env = None) -> None:
    """Show the verdict, each table's rows and freshness, what is held back, and which checks block or warn."""
    from tabulate import tabulate

    from meshmart.project.privacy import personal_columns
    from meshmart.reports.failures import last_failures
    from meshmart.state.account import Account
    from meshmart.state.environments import environments_in
    from meshmart.state.inventory import undeclared_tables
    from meshmart.state.status import count_rows, survey_of

    run = run_here(environment=env)
    with run.reading() as warehouse:
        survey, stored = survey_of(run.project, warehouse), warehouse.tables()
        counts = {
            table: count_rows(warehouse, table) if one.rows is None and table in stored else one.rows
            for table, one in survey.tables.items()
        }
        undeclared = [table.name for table in undeclared_tables(run.project, warehouse)]
        environments = environments_in(warehouse)
    survey.drop_unmasked_rows(personal_columns(run.project))
    account = Account(run.project, survey, failed_reports=last_failures(run.project))
    rows = [
        (
            one.table,
            one.kind,
            counts[one.table],
            f"{one.fresh_as_of:%Y-%m-%d %H:%M:%S}" if one.fresh_as_of else "",
            _lag(one.fresh_as_of),
            one.quarantined,
            str(one.flagged),
            _pending(account, one),
        )
        for one in account.tables.values()
    ]
    headings = ("table", "kind", "rows", "fresh as of (UTC)", "lag", "quarantined", "flagged", "pending")
    print(tabulate(rows, headings, intfmt=","))
    print(f"\n{account.verdict.word}: {account.verdict.headline}.")
    if undeclared:
        print(f"\nNo longer declared, and so no longer kept up to date: {', '.join(undeclared)}.")
        print("Keep one under its new name with `meshmart rename OLD NEW`, or remove it with `meshmart drop TABLE`.")
    if environments:
        print(f"\nEnvironments: {', '.join(environments)}. `meshmart envs` lists their tables.")
    for remark in _remarks(account):
        print(f"\n{remark}")
