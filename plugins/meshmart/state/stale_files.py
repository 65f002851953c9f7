"""Stops a run whose files are from before a `rename` or a `drop`.

It would load the table afresh, without its history.
"""

from collections.abc import Mapping

from meshmart.core.errors import RenamedError
from meshmart.state.session import Session
from meshmart.state.tables import TableState


def refuse_stale_files(session: Session, states: Mapping[str, TableState]) -> None:
    project = session.project
    for table, state in states.items():
        for former in state.former_names if not project.declares(table) else ():
            if project.declares(former) and former not in states:
                raise RenamedError(
                    f"{former} has been renamed to {table} in the warehouse, and {project.tables[former].file} still "
                    "declares the former name. Nothing was changed. Deploy the edited files, or have these edited by "
                    f"`meshmart rename {former} {table}`. To go back: `meshmart rename {table} {former}`."
                )
    # Without the folder, the project is one that was put together in memory, as for a unit test.
    file = project.root / session.step.file
    if session.table not in states and file.parent.is_dir() and not file.exists():
        raise RenamedError(f"{session.step.file} has gone since this run began, so {session.table} was not made.")
