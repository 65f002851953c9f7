"""Holds a flow's reports back until the tables that they read are built and current."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, Context

from meshmart.airflow.operators import ProjectOperator

if TYPE_CHECKING:
    from meshmart.run import Run


class ReportInputsSensor(BaseSensorOperator, ProjectOperator):
    """Gives up its worker between looks. Deferring would need a triggerer, which `meshmart up` does not run."""

    def __init__(self, *, flow: str, **kwargs: Any) -> None:
        super().__init__(mode="reschedule", **kwargs)
        self.flow = flow

    def poke(self, context: Context) -> bool:
        return bool(self.attempt(context))

    def perform(self, run: "Run", context: Context) -> bool:
        from meshmart.upkeep.housekeeping.readiness import unready_inputs

        # The timer may fire before the night's load has begun. Whoever starts a run by hand wants the data as it is.
        reasons = unready_inputs(run, self.flow, must_be_fresh=run.fired_at is not None)
        for reason in reasons:
            self.log.info("Waiting: %s", reason)
        return not reasons
