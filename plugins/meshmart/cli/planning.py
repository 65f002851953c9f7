"""The commands that try an edit before it ships."""

from enum import StrEnum
from typing import Annotated

import typer

from meshmart.cli.context import progress, run_here, say
from meshmart.cli.loading import Accept

_STATUS = {"no change": 0, "changes": 3, "would fail": 4}
"""1 is an error, and 2 a mistake in the command line."""


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"


def plan(
    format: Annotated[Format, typer.Option(help="Markdown suits a pull request.")] = Format.text,
    examples: Annotated[int, typer.Option(min=0, max=20, help="How many rows to show of each kind.")] = 3,
    accept: Accept = None,
) -> None:
    """Show what a run would change in DW and DM, and change nothing. Exit 3 on changes, 4 if it would fail."""
    from meshmart.operations import plan as planning
    from meshmart.operations.plan.rendering import as_markdown, as_text

    run = run_here(accept=frozenset(accept or ()))
    with progress(len(run.project.tasks)) as begin:
        found = planning.plan(run, examples, begin)
    if format is Format.json:
        print(found.model_dump_json(indent=2))
    else:
        print(as_markdown(found) if format is Format.markdown else as_text(found))
    raise typer.Exit(_STATUS[found.verdict])


def envs() -> None:
    """List the environments, with the tables that each has of its own."""
    from tabulate import tabulate

    from meshmart.state.environments import summaries

    with run_here().reading() as warehouse:
        found = summaries(warehouse)
    rows = [
        (one.name, f"{one.last_run:%Y-%m-%d %H:%M:%S}" if one.last_run else "", ", ".join(one.tables)) for one in found
    ]
    if rows:
        print(tabulate(rows, ("environment", "last run (UTC)", "own tables"), disable_numparse=True))
    else:
        say("There is no environment. Make one: meshmart run --env NAME")


def drop_env(name: Annotated[str, typer.Argument(help="One of those that `meshmart envs` lists.")]) -> None:
    """Remove an environment with its tables and its state. Production is not touched."""
    from meshmart.state.environments import Environment

    run = run_here()
    run.require_warehouse()
    with run.engine.writing() as warehouse:
        (environment := Environment.find(warehouse, name)).destroy()
    say(f"Removed the environment {name}" + (f", with {', '.join(environment.built)}." if environment.built else "."))
