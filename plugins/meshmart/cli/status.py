"""The command that says how the warehouse stands."""

from datetime import datetime
from typing import TYPE_CHECKING

from meshmart.cli.context import run_here
from meshmart.core.business_time import now

if TYPE_CHECKING:
    from meshmart.state.status import TableStatus


def _lag(fresh_as_of: datetime | None) -> str:
    if not fresh_as_of:
        return ""
    seconds = max(0, (now() - fresh_as_of).total_seconds())
    units = ((172_800, 86_400, "days"), (7200, 3600, "h"), (120, 60, "min"))
    return next((f"{seconds / size:.0f} {unit}" for least, size, unit in units if seconds >= least), f"{seconds:.1f} s")


def _pending(one: "TableStatus") -> str:
    is_blocked = one.is_blocked or any(check.blocks for check in one.failed_checks)
    held_back = f"held back by {', '.join(one.held_back_by)}" if one.held_back_by else ""
    return "; ".join(filter(None, ["blocked" * is_blocked, held_back, one.pending])) or "nothing"


def status() -> None:
    """Show how fresh each table is, what work is pending, and which checks block or warn."""
    from tabulate import tabulate

    from meshmart.state.inventory import undeclared_tables
    from meshmart.state.status import table_statuses

    run = run_here()
    with run.reading() as warehouse:
        statuses = table_statuses(run.project, warehouse)
        undeclared = [table.name for table in undeclared_tables(run.project, warehouse)]
    rows = [
        (
            one.table,
            one.kind,
            f"{one.fresh_as_of:%Y-%m-%d %H:%M:%S}" if one.fresh_as_of else "",
            _lag(one.fresh_as_of),
            one.quarantined,
            str(one.flagged),
            _pending(one),
        )
        for one in statuses
    ]
    print(tabulate(rows, ("table", "kind", "fresh as of (UTC)", "lag", "quarantined", "flagged", "pending")))
    if undeclared:
        print(f"\nNo longer declared, and so no longer kept up to date: {', '.join(undeclared)}.")
    for one in statuses:
        for check in one.failed_checks:
            if check.blocks:
                print(f"\nBlocked: in the published rows of {one.table}, {check}. The later layers wait.")
            else:
                print(f"\nWarning only, nothing is held back: in {one.table}, {check}.")
        if one.failure:
            print(f"\nThe last step of {one.table} failed: {one.failure.removeprefix(f'{one.table}: ')}")
