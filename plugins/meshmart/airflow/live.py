"""The live loop as a task."""

import threading
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from meshmart.airflow.failures import failure_for
from meshmart.airflow.operators import ProjectOperator
from meshmart.core.errors import MeshmartError
from meshmart.project.current import project_at

if TYPE_CHECKING:
    from meshmart.runtime.run import Run

SHORTEST_FAILED_RUN = timedelta(minutes=10)


class LiveLoopOperator(ProjectOperator):
    """Works one shift. A step that fails alerts at once, and fails the task if it still does at the end."""

    ui_color = "#fde68a"
    _stop: threading.Event | None = None

    def default_limit(self) -> timedelta:
        return super().default_limit() + timedelta(minutes=project_at(self.project_root).settings.live.shift_minutes)

    def tables_written(self, run: "Run") -> list[str]:
        return [step.table for step in run.steps]

    def perform(self, run: "Run", context: Context) -> None:
        from meshmart.runtime.live import LiveLoop

        def alert(name: str, error: MeshmartError) -> None:
            for callback in self.on_failure_callback:
                try:
                    callback({**context, "exception": failure_for(error)})
                except Exception:
                    self.log.exception("The alert about %s was not sent", name)

        loop = LiveLoop(run, on_failure=alert)
        self._stop = loop.stop
        loop.work(60 * run.project.settings.live.shift_minutes)
        if loop.failures:
            raise loop.failures[0]

    def on_kill(self) -> None:
        if self._stop:
            self._stop.set()


class CoolDownOperator(BaseSensorOperator):
    """A continuous DAG starts its next run at once, so one that fails at once would flood Airflow and the alerts."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs |= {"retries": 0, "on_failure_callback": None}
        super().__init__(trigger_rule="one_failed", mode="reschedule", poke_interval=60, **kwargs)

    def poke(self, context: Context) -> bool:
        run = context["dag_run"]
        if datetime.now(UTC) < (run.start_date or run.run_after) + SHORTEST_FAILED_RUN:
            return False
        raise AirflowFailException("The loop failed. Its own log says why.")
