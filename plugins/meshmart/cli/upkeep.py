"""The commands that back a warehouse up, and that forget a person."""

from pathlib import Path
from typing import Annotated

import typer

from meshmart.cli.context import progress, run_here, say
from meshmart.core.errors import MeshmartError


def backup(folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Save ODS and the state as Parquet."""
    from meshmart.operations.backup import back_up

    run = run_here()
    with progress() as begin:
        manifest = back_up(run, folder, begin)
    say(f"Saved {sum(table.rows for table in manifest.tables.values()):,} rows of {len(manifest.tables)} tables.")
    print(folder)


def restore(folder: Annotated[Path, typer.Argument(help="A folder that `meshmart backup` wrote.")]) -> None:
    """Load a backup into an empty warehouse of any engine."""
    from meshmart.operations import backup
    from meshmart.pages import publish_freshness

    run = run_here()
    with progress() as begin:
        manifest = backup.restore(run, folder, begin)
    with run.writing() as warehouse:
        publish_freshness(run, run, warehouse)
    say(f"Restored {sum(table.rows for table in manifest.tables.values()):,} rows of {len(manifest.tables)} tables.")
    say("Build DW and DM from them with `meshmart rebuild`, or with the next run.")


def forget(
    table: Annotated[str, typer.Argument(help="A source table, such as customers or ods_customers.")],
    key: Annotated[list[str], typer.Argument(help="The person's key; one value for each of its columns.")],
    by: Annotated[str, typer.Option(metavar="A,B", help="The columns that name the person, if not the key.")] = "",
) -> None:
    """Erase a person's columns that are marked personal, from every layer and for good."""
    from meshmart.cli.loading import run_steps
    from meshmart.operations import forget as forgetting

    run = run_here()
    run.require_warehouse()
    erasure = forgetting.forget(run, table, key, by.split(",") if by else [])
    say(f"Erased {', '.join(erasure.columns)} in {erasure.rows:,} rows of {erasure.table}.")
    for imported in erasure.imported:
        say(f"Also erased in its imported history, {imported}.")
    if erasure.undeclared:
        say(f"Also erased in tables that are no longer declared: {', '.join(erasure.undeclared)}.")
    try:
        run_steps(run, erasure.to_follow)
    except MeshmartError as error:
        raise MeshmartError(
            f"{error}\nThe tables below may still hold the values. Mend this, then forget again."
        ) from None
    forgetting.scrub(run, erasure)
    for other in erasure.others:
        say(f"{other} has personal columns too: meshmart forget {other} … --by {','.join(erasure.by)}")
