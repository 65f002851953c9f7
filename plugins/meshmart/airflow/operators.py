"""Operators that each run one step of a project. They keep their arguments; the work and its state are the runner's.

The runner is imported when a task executes, so that parsing a DAG loads no database driver or Great Expectations.
"""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from meshmart.airflow.failures import failure_for
from meshmart.airflow.links import QualityReportLink
from meshmart.airflow.refusals import check_form, is_guarded, selection_in
from meshmart.airflow.window import resolve_dates
from meshmart.core.errors import DeclarationError, FormError, MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.project.current import project_at
from meshmart.project.steps import checkpoint_of
from meshmart.project.tables import KINDS

if TYPE_CHECKING:
    from meshmart.runtime.run import Run

TASK_LIMIT = timedelta(hours=6)
"""For a task that is given no `execution_timeout`, by its DAG or by Airflow's configuration."""


class ProjectOperator(BaseOperator):
    """Turns the DAG run into a meshmart run, and meshmart's failures into Airflow's."""

    operator_extra_links = (QualityReportLink(),)
    _attempted: "Run | None" = None

    def __init__(self, *, project_root: Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project_root = project_root
        self.execution_timeout = self.execution_timeout or self.default_limit()

    def default_limit(self) -> timedelta:
        return TASK_LIMIT

    def perform(self, run: "Run", context: Context) -> Any:
        raise NotImplementedError

    def tables_written(self, run: "Run") -> list[str]:
        return []

    def tables_read(self, run: "Run") -> set[str]:
        """Beside the inputs of those that it writes."""
        return set()

    def get_openlineage_facets_on_complete(self, task_instance: object) -> object:
        """Airflow's OpenLineage provider calls this, also after a failure."""
        from meshmart.airflow.openlineage import lineage_of

        return (run := self._attempted) and lineage_of(run, self.tables_written(run), self.tables_read(run))

    def execute(self, context: Context) -> Any:
        return self.attempt(context)

    def attempt(self, context: Context) -> Any:
        from meshmart.airflow.deployment import prepare

        # Importing it logs some 250 lines at INFO, which would bury the task's own.
        logging.getLogger("great_expectations").setLevel(logging.WARNING)
        try:
            prepare(run := self._run_of(context))
            self._attempted = run
            return self.perform(run, context)
        except FormError as error:
            failure = self._refusal(error, context)
        except MeshmartError as error:
            failure = failure_for(error)
        # Raised out here, so that the log shows the message without the chain of causes behind it.
        self.log.error("%s", failure)
        raise failure

    @property
    def _is_guarded(self) -> bool:
        return self.has_dag() and is_guarded(self.dag.params, self.dag.tags)

    def _refusal(self, error: FormError, context: Context) -> Exception:
        """For a run that the API server did not see coming. One task fails for it, and the others skip."""
        from meshmart.pages.store import Store

        roots = self.dag.roots if self._is_guarded else []
        firsts = sorted(task.task_id for task in roots if isinstance(task, ProjectOperator))
        if firsts and self.task_id != firsts[0]:
            return AirflowSkipException(f"The run was refused: {error}")
        with suppress(OSError):
            Store(project_at(self.project_root)).save_refusal(self.dag_id, context["run_id"], str(error))
        return failure_for(error)

    def _run_of(self, context: Context) -> "Run":
        from meshmart.airflow.connections import resolve_connections
        from meshmart.runtime.run import Run

        project = project_at(self.project_root)
        if self._is_guarded:
            given = context["dag_run"].conf or {}
            check_form(project, self.dag_id, {*self.dag.params, *self.params}, given)
            if ignored := sorted(name for name, value in given.items() if context["params"].get(name) != value):
                raise FormError(f"Airflow would ignore {ignored[0]}. Turn [core] dag_run_conf_overrides_params on.")
        dates = resolve_dates(context["dag_run"], context["params"], project.settings.timezone)
        connections = resolve_connections(project.root)
        self.log.info("Warehouse: %s", connections.warehouse_name)
        self.log.info("Business dates: %s to %s", dates.window.first or "the first", dates.window.last or "the last")
        return Run(
            project,
            connections,
            window=dates.window,
            run_id=context["run_id"],
            as_of=dates.as_of,
            accept=frozenset(context["params"].get("accept") or ()),
            fired_at=dates.fired_at,
        )


def table_asset(table: str) -> Asset:
    """The prefix keeps it apart from the assets of an Airflow's other DAGs."""
    return Asset(f"meshmart_{table}", group="meshmart")


class FlowOperator(ProjectOperator):
    """Works within one flow's tables, or by default within all."""

    def __init__(self, *, flow: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.flow = flow

    def _run_of(self, context: Context) -> "Run":
        run = super()._run_of(context)
        if self.flow and self.flow not in run.project.flows:
            raise DeclarationError(f"No table is in the flow {self.flow}. {suggestion(self.flow, run.project.flows)}")
        selected = selection_in(run.project, context["params"]) if self._is_guarded else None
        return replace(run, flow=self.flow, selected=selected, run_id=run.run_id)


class StepOperator(FlowOperator):
    """Brings one declared table up to date. Its XCom and asset event are for people; no task depends on them."""

    kinds: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, table: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.outlets = [*self.outlets, table_asset(table)]

    def tables_written(self, run: "Run") -> list[str]:
        return [self.table]

    def perform(self, run: "Run", context: Context) -> dict[str, Any]:
        from meshmart.runtime.runner import leave_out, run_step
        from meshmart.state.session import Outcome

        if not run.takes(self.table):
            # It succeeds, since Airflow would pass a skip on to the selected tasks below. Its asset gets no event.
            self.log.info("%s is not selected in this run, and is left as it is.", self.table)
            self.outlets = []
            leave_out(run, [self.table])
            return asdict(Outcome(self.table, note="not selected"))
        step = run.project.steps.get(self.table)
        if self.table not in run.project.broken and (step is None or step.kind not in self.kinds):
            raise DeclarationError(f"The project declares no table {self.table} of kind {' or '.join(self.kinds)}.")
        outcome = run_step(run, self.table)
        context["outlet_events"][table_asset(self.table)].extra = {"rows_changed": outcome.rows_out}
        return asdict(outcome)


class FullLoadOperator(StepOperator):
    """Replaces the ODS copy of a source table."""

    kinds = ("full",)
    ui_color = "#dbeafe"


class SnapshotLoadOperator(StepOperator):
    """Keeps one ODS copy of a source table for each day."""

    kinds = ("snapshot",)
    ui_color = "#dbeafe"


class IncrementalLoadOperator(StepOperator):
    """Lands the new and changed rows of a source table."""

    kinds = ("incremental",)
    ui_color = "#dbeafe"


class ZipperLoadOperator(StepOperator):
    """Lands the changes of a source table whose versions are kept."""

    kinds = ("zipper",)
    ui_color = "#dbeafe"


class MeshJoinOperator(StepOperator):
    """Joins a fact's stream to its masters, checks the result and publishes it.

    :param memory_budget: bytes for the join; by default `meshjoin_budget` in meshmart.yaml
    """

    kinds = ("fact",)
    ui_color = "#fde68a"

    def __init__(self, *, memory_budget: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if memory_budget is not None and memory_budget < 1:
            raise DeclarationError(f"memory_budget is a number of bytes above 0, not {memory_budget}.")
        self.memory_budget = memory_budget

    def perform(self, run: "Run", context: Context) -> dict[str, Any]:
        return super().perform(replace(run, meshjoin_budget=self.memory_budget), context)


class BuildTableOperator(StepOperator):
    """Stages, checks and publishes a zipper's history, a dimension, the calendar or a mart."""

    kinds = ("history", "dimension", "calendar", "mart")
    ui_color = "#dcfce7"


class BrokenTableOperator(StepOperator):
    """Stands for a table that has a mistake, or rests on one. It fails with the mistake until that is mended."""

    kinds = (*KINDS, "history")
    ui_color = "#fecaca"


class LayerCheckpointOperator(FlowOperator):
    """Closes a layer with the checks that span tables."""

    ui_color = "#fee2e2"

    def __init__(self, *, layer: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layer = layer

    def perform(self, run: "Run", context: Context) -> dict[str, Any]:
        from meshmart.runtime.runner import run_step

        return asdict(run_step(run, checkpoint_of(self.layer)))


class ReportsOperator(ProjectOperator):
    """Writes the reports of one flow, and returns their folder."""

    ui_color = "#ede9fe"

    def __init__(self, *, flow: str = "olap_reports", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.flow = flow

    def tables_read(self, run: "Run") -> set[str]:
        return {table for one in run.project.reports.values() if one.fields.flow == self.flow for table in one.tables}

    def perform(self, run: "Run", context: Context) -> str:
        from meshmart.reports import ReportsFailedError, write_reports

        reports = (report for report in run.project.reports.values() if report.fields.flow == self.flow)
        declared = {name for report in reports for name in report.fields.parameters}
        given = {
            name: str(value) for name, value in context["params"].items() if name in declared and value is not None
        }
        try:
            folder = write_reports(run, given, self.flow, run.run_id)
        except ReportsFailedError as error:
            # The others are still mailed.
            context["ti"].xcom_push("return_value", str(error.folder))
            raise
        self.log.info("The reports are in %s", folder)
        return str(folder)
