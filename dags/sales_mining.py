"""
### Forecast, and look for anomalies

Starts at 05:00 in the shop's time zone, and waits for up to six hours until the tables that its reports read are
built and current. The log of `wait_for_inputs` says what is missing. It then writes the reports that declare
`flow: sales_mining` to a new folder under `.meshmart/reports/`, and mails them if there are recipients.

No other DAG waits for this one, and a run started by hand does not wait for the timer's.
"""

from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from meshmart.airflow.forms import report_form
from meshmart.airflow.sensors import ReportInputsSensor
from meshmart.airflow.wiring import project_of, report_tasks, reports_of, task_defaults

FLOW = "sales_mining"
project = project_of(__file__)

if reports := reports_of(project, FLOW):
    with DAG(
        FLOW,
        description="Forecasts and anomalies, once their inputs are ready",
        doc_md=__doc__,
        schedule=CronTriggerTimetable("0 5 * * *", timezone=project.settings.timezone),
        catchup=False,
        default_args=task_defaults(project),
        params=report_form(reports),
        tags={"meshmart"},
    ):
        wait = ReportInputsSensor(
            task_id="wait_for_inputs",
            flow=FLOW,
            project_root=project.root,
            poke_interval=timedelta(minutes=1),
            timeout=timedelta(hours=6),
        )
        wait >> report_tasks(project, FLOW)
