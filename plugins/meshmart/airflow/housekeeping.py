"""The operator of the DAG housekeeping."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from meshmart.airflow.operators import ProjectOperator
from meshmart.core.errors import DeclarationError, MeshmartError
from meshmart.core.suggestions import suggestion

if TYPE_CHECKING:
    from meshmart.runtime.run import Run


class ChoreOperator(ProjectOperator):
    """Does one of the chores in `meshmart.operations.housekeeping.CHORES`, and logs what it finds."""

    ui_color = "#e5e7eb"

    def __init__(self, *, chore: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.chore = chore

    def perform(self, run: "Run", context: Context) -> None:
        from meshmart.airflow.deployment import temporary_storage
        from meshmart.operations.housekeeping import CHORES, do_chore

        if self.chore not in CHORES:
            raise DeclarationError(f"There is no chore {self.chore}. {suggestion(self.chore, CHORES)}")
        if self.chore == "archive_logs" and (problem := temporary_storage(run.project)):
            raise MeshmartError(f"{problem} No row was moved.")
        do_chore(run, self.chore, lambda line: self.log.info("%s", line))
