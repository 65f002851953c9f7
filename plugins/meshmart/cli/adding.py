"""The command that declares a source table, or all of them."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from meshmart.cli.context import run_here, say
from meshmart.core.errors import MeshmartError


class Load(StrEnum):
    full = "full"
    snapshot = "snapshot"
    incremental = "incremental"
    zipper = "zipper"


class Exports(StrEnum):
    whole = "whole"
    changes = "changes"
    window = "window"


def _of_files(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Exported files", show_default=False)


def add(
    context: typer.Context,
    table: Annotated[str | None, typer.Argument(help="The table's name in the source.", show_default=False)] = None,
    load: Annotated[Load | None, typer.Option(help="The load kind.", case_sensitive=False, show_default=False)] = None,
    whole: Annotated[bool, typer.Option("--all", help="Declare every table, and propose a star.")] = False,
    key: Annotated[
        str, typer.Option(metavar="A,B", help="The columns that identify a row, if not the primary key.")
    ] = "",
    keyless: Annotated[bool, typer.Option("--keyless", help="No columns identify a row, so make a key.")] = False,
    cursor: Annotated[str | None, typer.Option(metavar="COLUMN", help="A column that grows with each change.")] = None,
    connection: Annotated[str, typer.Option(metavar="NAME", help="The source, where there are several.")] = "main",
    flow: Annotated[str, typer.Option(metavar="NAME", help="The flow that loads it.")] = "warehouse_daily",
    encoding: Annotated[str, _of_files("Of a text file, if not UTF-8.")] = "utf-8",
    separator: Annotated[str | None, _of_files("One character, or tab.")] = None,
    dialect: Annotated[
        str | None, _of_files("mysql for INTO OUTFILE and mysqldump --tab.", metavar="csv|mysql")
    ] = None,
    sheet: Annotated[str | None, _of_files("The workbook's sheet.", metavar="NAME")] = None,
    header: Annotated[str | None, _of_files("The header's line, lines such as 1-2, or none.", metavar="LINE")] = None,
    names: Annotated[str, _of_files("The columns in order, for a file without a header.", metavar="A,B")] = "",
    totals: Annotated[
        bool | None, _of_files("Whether a line that could be a total is one.", "--totals/--no-totals")
    ] = None,
    decimal: Annotated[list[str] | None, _of_files("The decimal mark: . or ,", metavar="[COLUMN=]MARK")] = None,
    dates: Annotated[
        list[str] | None, _of_files("day-first, month-first or year-first.", metavar="[COLUMN=]ORDER")
    ] = None,
    years_from: Annotated[
        list[str] | None, _of_files("The earliest year that two digits stand for.", metavar="[COLUMN=]YEAR")
    ] = None,
    currency: Annotated[
        list[str] | None, _of_files("The one sign that amounts may have, or any.", metavar="[COLUMN=]SIGN")
    ] = None,
    text: Annotated[str, _of_files("Columns to keep as text.", metavar="A,B")] = "",
    exports: Annotated[Exports | None, _of_files("What each file holds.")] = None,
    window: Annotated[str | None, _of_files("The date by which rows leave a rolling export.", metavar="COLUMN")] = None,
) -> None:
    """Declare a source table from its own columns, types and key, or a whole database with a first star."""
    if whole:
        return _add_all(context, connection.strip().lower(), flow)
    if not table:
        context.fail("Missing argument 'TABLE'. Name a table, or give --all.")
    if not load:
        context.fail(f"Missing option '--load'. Choose from: {', '.join(Load)}.")
    from meshmart.operations.add import Wishes, add_table
    from meshmart.project.documents import parse
    from meshmart.project.file_format import FileFormat

    run = run_here([connection := connection.strip().lower()])
    by_column = {"decimal": decimal, "dates": dates, "years_from": years_from, "currency": currency}
    options: dict[str, Any] = {option: _by_column(option, values or []) for option, values in by_column.items()}
    options |= {"encoding": encoding, "separator": separator, "dialect": dialect, "sheet": sheet}
    options |= {"header": header, "names": _listed(names), "totals": totals}
    file = parse(FileFormat, options, "The options")
    wishes = Wishes(
        table,
        load.value,
        _listed(key),
        cursor,
        connection,
        flow,
        file,
        exports and exports.value,
        window,
        _listed(text),
        keyless,
    )
    added = add_table(run, wishes)
    say("\n".join(["", added.preview, "", *added.notes]))
    print(added.path.relative_to(run.project.root))
    say(f"Read its columns and types, then load it: meshmart run {flow}".removesuffix(" warehouse_daily"))


def _add_all(context: typer.Context, connection: str, flow: str) -> None:
    from meshmart.operations.add.star.whole_database import add_all

    for option in context.command.params:
        value = context.params[name := str(option.name)]
        if name not in ("whole", "connection", "flow") and value not in (option.default, None, (), []):
            given = option.opts[0].replace("table", "TABLE")
            context.fail(f"--all chooses for each table by itself, so it takes no {given}.")
    added = add_all(run_here([connection]), connection, flow)
    say("\n".join(["", *added.account, ""]))
    for file in added.files:
        print(file)
    if not added.files:
        return say("There is nothing to add.")
    say(f"Read these files, then load the tables: meshmart run {flow}".removesuffix(" warehouse_daily"))
    if added.reports:
        say(f"Then see totals with `meshmart report NAME`: {', '.join(added.reports)}")


def _listed(names: str) -> list[str]:
    return names.split(",") if names else []


def _by_column(option: str, values: list[str]) -> str | dict[str, str] | None:
    if all("=" in value for value in values):
        return dict(value.rsplit("=", 1) for value in values) or None
    if len(values) > 1:
        raise MeshmartError(f"Give --{option.replace('_', '-')} once for all columns, or as COLUMN=VALUE for each.")
    return values[0]
