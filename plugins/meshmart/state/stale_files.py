"""Stops a run whose files are from before a `rename` or a `drop`.

It would load the table afresh, without its history and with its forgotten people.
"""

from collections.abc import Mapping

from meshmart.core.errors import RenamedError
from meshmart.state.session import Session
from meshmart.state.tables import TableState


def refuse_stale_files(session: Session, states: Mapping[str, TableState]) -> None:
    project = session.project
    if session.table not in states and not (project.root / session.step.file).exists():
        raise RenamedError(f"{session.step.file} has gone since this run began, so {session.table} was not made.")
