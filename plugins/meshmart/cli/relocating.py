"""The commands that rename and drop a table."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from meshmart.cli.context import run_here, say
from meshmart.core.errors import MeshmartError

if TYPE_CHECKING:
    from meshmart.operations.relocate.edits import Edits

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before history is lost. For scripts.")]


def _confirm(is_agreed: bool, loss: str) -> None:
    if is_agreed:
        say(loss)
    elif not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise MeshmartError(f"{loss}\nNothing was changed, as there is no terminal to ask on. To go on, add --yes.")
    elif not typer.confirm(f"{loss}\nGo on?", err=True):
        raise MeshmartError("Nothing was changed.")


def _show(edits: "Edits") -> None:
    for file in edits.texts:
        say(f"Edited {edits.moves.get(file, file)}")
    for file, new in edits.moves.items():
        say(f"Moved {file} to {new}")


def rename(
    old: Annotated[str, typer.Argument(help="A table or a view.")],
    new: Annotated[str, typer.Argument(help="Its new name, in the same layer.")],
    yes: Yes = False,
) -> None:
    """Rename a table, keeping its history and surrogate keys. Edits the project's files unless you have."""
    from meshmart.operations.relocate import rename as renaming

    done = renaming.rename(run_here(), old, new, partial(_confirm, yes))
    for table in done.stored:
        say(f"Renamed {table} to {done.names[table]} in the warehouse.")
    if not done.stored:
        say(f"The warehouse has nothing to move to {new}.")
    _show(done.edits)
    if done.dependents:
        print("It is used by:\n  " + "\n  ".join(done.dependents))


def drop(table: Annotated[str, typer.Argument(help="A table or a view, declared or not.")], yes: Yes = False) -> None:
    """Remove a table that nothing depends on, with its state and files. Asks first if it cannot be built again."""
    from meshmart.operations.relocate import drop as dropping

    done = dropping.drop(run_here(), table, partial(_confirm, yes))
    _show(done.edits)
    say(f"Dropped {' and '.join(done.tables)}.")
    for name in done.foreign:
        say(f"The warehouse's table or view {name} is not the one that meshmart made, and was left as it is.")
    if done.left:
        print(f"Last built from it, and still stored: {', '.join(done.left)}.")
