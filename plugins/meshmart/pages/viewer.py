"""What the pages ask of the Airflow that they are shown in."""

from collections.abc import Mapping
from datetime import datetime
from typing import Protocol

from meshmart.pages.records import COMMAND_LINE

MAIN_DAG = "warehouse_daily"
"""Its readers may also see what only the command line has loaded."""


class Viewer(Protocol):
    """Airflow as one logged-in user sees it."""

    def may_see(self, dag_id: str) -> bool: ...

    def latest_run(self, dag_id: str) -> str | None: ...

    def task_states(self, dag_id: str, run_id: str) -> Mapping[str, str | None]:
        """Empty for a run that Airflow does not know."""

    def ended_at(self, dag_id: str, run_id: str, task: str) -> datetime | None: ...


class RefusedError(Exception):
    """The user may not see the DAG behind a page."""


class NotFoundError(Exception):
    """The message is shown to the user."""


def guarding(dag_id: str) -> str:
    """The DAG whose readers may see a run."""
    return MAIN_DAG if dag_id == COMMAND_LINE else dag_id
