"""Tells the DAGs that read the marts when there is something new in them."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, Context
from airflow.sdk.exceptions import AirflowSkipException

from meshmart.airflow.operators import ProjectOperator
from meshmart.project.settings import DAILY_FLOW

if TYPE_CHECKING:
    from meshmart.runtime.run import Run

MARTS = Asset("meshmart_marts")


class AnnounceMartsOperator(ProjectOperator):
    """Updates the asset MARTS, unless nothing was published since its last update.

    It asks the warehouse rather than this run's tasks, and so also announces what a failed run, an earlier try
    or `meshmart run` published. It runs after a failure too, so that only the reports below that are held back.
    """

    ui_color = "#ede9fe"

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("trigger_rule", "all_done")
        super().__init__(inlets=[MARTS], outlets=[MARTS], **kwargs)

    def perform(self, run: "Run", context: Context) -> None:
        published = _last_publication(run)
        if not published["batch"]:
            raise AirflowSkipException("No mart has been published yet.")
        announced = context["inlet_events"][MARTS].ascending(False).limit(1)
        if announced and announced[0].extra == published:
            raise AirflowSkipException("Nothing was published since the marts were last announced.")
        context["outlet_events"][MARTS].extra = published


def _last_publication(run: "Run") -> dict[str, Any]:
    """The last batch that changed a daily mart, or another table that a report reads."""
    from meshmart.core.statements import among
    from meshmart.state.account import Account
    from meshmart.state.ledger import Ledger
    from meshmart.state.status import survey_of

    watched = {step.table for step in run.project.steps_of(DAILY_FLOW) if step.layer == "dm"}
    watched |= {table for report in run.project.reports.values() for table in report.tables}
    with run.writing() as warehouse:
        account = Account(run.project, survey_of(run.project, warehouse))
        reports = {report.name for report in run.project.reports_of("olap_reports")}
        if account.holds_all_reports or (reports and reports <= account.held_reports.keys()):
            raise AirflowSkipException(f"All reports are held back: {account.verdict.headline}.")
        ledger = Ledger(warehouse)
        last = max((state.last_batch for table, state in ledger.states().items() if table in watched), default=0)
        batches = ledger.batches(among("batch_id", [last]))
    # The time tells this warehouse from one that was loaded afresh under the same name.
    written_at = batches[0].written_at.isoformat() if batches else None
    return {"warehouse": run.connections.warehouse_name, "batch": last, "written_at": written_at}
