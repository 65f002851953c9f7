"""Hold a flow back until its inputs are there. They reschedule: deferring needs a triggerer, and `up` runs none."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, Context

from meshmart.airflow.operators import FlowOperator, ProjectOperator

if TYPE_CHECKING:
    from meshmart.runtime.run import Run


class ReportInputsSensor(BaseSensorOperator, ProjectOperator):
    """Waits, without a worker, until the tables that a flow's reports read are built and current."""

    def __init__(self, *, flow: str, **kwargs: Any) -> None:
        super().__init__(mode="reschedule", **kwargs)
        self.flow = flow

    def poke(self, context: Context) -> bool:
        return bool(self.attempt(context))

    def perform(self, run: "Run", context: Context) -> bool:
        from meshmart.operations.housekeeping.readiness import unready_inputs

        # The timer may fire before the night's load has begun. Whoever starts a run by hand wants the data as it is.
        reasons = unready_inputs(run, self.flow, must_be_fresh=run.fired_at is not None)
        for reason in reasons:
            self.log.info("Waiting: %s", reason)
        return not reasons


class ExportsSensor(BaseSensorOperator, FlowOperator):
    """Waits, without a worker, until each of a flow's tables that comes as dated files has yesterday's."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(mode="reschedule", **kwargs)

    def poke(self, context: Context) -> bool:
        return bool(self.attempt(context))

    def perform(self, run: "Run", context: Context) -> bool:
        from meshmart.runtime.arrivals import awaited_exports

        awaited = awaited_exports(run)
        for file in awaited:
            self.log.info("Waiting for %s", file)
        return not awaited
