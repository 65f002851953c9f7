"""The command that says why a number moved."""

from typing import Annotated

import typer

from meshmart.cli.context import run_here


def explain(
    table: Annotated[str, typer.Argument(help="A fact, a mart, a zipper's history or an ODS table.")],
    key: Annotated[list[str] | None, typer.Argument(help="One value for each column of its key.")] = None,
) -> None:
    """Show a row's values over time, and the source changes and edits behind each."""
    from meshmart.operations import explain as explaining

    print("\n".join(explaining.explain(run_here(), table, key or [])))
