"""The command that runs a project's unit tests."""

from pathlib import Path
from typing import Annotated

import typer

from meshmart.cli.context import say
from meshmart.core.errors import MeshmartError


def test(
    tables: Annotated[list[str] | None, typer.Argument(metavar="[TABLE]...", help="Only these tables' tests.")] = None,
    name: Annotated[str, typer.Option(metavar="TEXT", help="Only the tests whose names contain this.")] = "",
) -> None:
    """Run the unit tests beside the tables, in a warehouse in memory. Needs no source or server."""
    from meshmart.operations.unit_tests import failures_of, read_suite
    from meshmart.project.graph import TABLES_FOLDER, Project

    suite, failed = read_suite(Project.read(Path.cwd()), [table.lower() for table in tables or ()], name), 0
    if not suite.scenarios and not suite.mistakes:
        if name:
            raise MeshmartError(f"No test has '{name}' in its name.")
        say(f"This project has no unit tests. Write a table's in {TABLES_FOLDER}/TABLE.test.yaml.")
        return
    for mistake in suite.mistakes:
        print(f"ERROR   {mistake}", flush=True)
    for scenario, lines in zip(suite.scenarios, failures_of(suite.scenarios), strict=True):
        failed += bool(lines)
        heading = f"{'FAILED' if lines else 'passed'}  {scenario.table}: {scenario.name}"
        print(heading, *lines, sep="\n        ", flush=True)
    say(f"Passed: {len(suite.scenarios) - failed}. Failed: {failed}. Errors: {len(suite.mistakes)}.")
    if failed or suite.mistakes:
        raise typer.Exit(1)
