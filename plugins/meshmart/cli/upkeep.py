"""The commands that add a table, and that back a warehouse up."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from meshmart.cli.context import progress, run_here, say
from meshmart.core.errors import MeshmartError


class Load(StrEnum):
    full = "full"
    snapshot = "snapshot"
    incremental = "incremental"
    zipper = "zipper"


def add(
    table: Annotated[str, typer.Argument(help="The table's name in the source.")],
    load: Annotated[Load, typer.Option(help="The load kind.", case_sensitive=False)],
    key: Annotated[
        str, typer.Option(metavar="A,B", help="The columns that identify a row, if not the primary key.")
    ] = "",
    cursor: Annotated[str | None, typer.Option(metavar="COLUMN", help="A column that grows with each change.")] = None,
    encoding: Annotated[str, typer.Option(help="Of a text file.")] = "utf-8",
    connection: Annotated[str, typer.Option(metavar="NAME", help="The source, where there are several.")] = "main",
    flow: Annotated[str, typer.Option(metavar="NAME", help="The flow that loads it.")] = "warehouse_daily",
) -> None:
    """Declare a source table from its own columns, types and key."""
    from meshmart.operations.add import add_table
    from meshmart.project.documents import parse
    from meshmart.project.file_format import FileFormat

    run = run_here([connection := connection.strip().lower()])
    file = parse(FileFormat, {"encoding": encoding}, "--encoding")
    path = add_table(run, table, load.value, key.split(",") if key else [], cursor, file, connection, flow)
    print(path.relative_to(run.project.root))
    say(f"Read its columns and types, then load it: meshmart run {flow}".removesuffix(" warehouse_daily"))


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

    run = run_here()
    with progress() as begin:
        manifest = backup.restore(run, folder, begin)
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
