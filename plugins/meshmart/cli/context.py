"""What the commands share: the project of the working folder, and how progress is shown."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meshmart.runtime.run import Run


def say(message: str) -> None:
    print(message, file=sys.stderr)


def run_here(also_sources: Iterable[str] = (), **options: Any) -> "Run":
    from meshmart.connections.locations import Connections
    from meshmart.project.graph import Project
    from meshmart.runtime.run import Run
    from meshmart.state.environments import verify_name

    project = Project.read(Path.cwd())
    run = Run(project, Connections.resolve(project, also=also_sources), **options)
    if run.environment is not None:
        # An empty name, as from a variable that is not set, must not mean production.
        verify_name(run.environment)
    say(
        f"Warehouse: {run.connections.warehouse_name}" + (f", environment {run.environment}" if run.environment else "")
    )
    return run


@contextmanager
def progress(total: int | None = None) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with the name of each piece of work as it begins. A bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda name: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=-1)
        yield lambda name: bar.update(task, description=name, advance=1)
