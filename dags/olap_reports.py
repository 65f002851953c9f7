"""
### Write the reports

Runs the queries in `include/sql/reports/`, except those of `sales_mining`, and writes the results to a new folder
under `.meshmart/reports/`. It mails them if there are recipients.
It starts when `warehouse_daily` has changed the marts.

Trigger it by hand for another period. An empty field takes the report's default, the latest period with data.
"""

from airflow.sdk import DAG

from meshmart.airflow.forms import report_form
from meshmart.airflow.marts import MARTS
from meshmart.airflow.wiring import project_of, report_tasks, reports_of, task_defaults

FLOW = "olap_reports"
project = project_of(__file__)

if reports := reports_of(project, FLOW):
    with DAG(
        FLOW,
        description="The reports, whenever the marts change",
        doc_md=__doc__,
        schedule=[MARTS],
        # It only ever follows, and while paused it would miss changes.
        is_paused_upon_creation=False,
        max_active_runs=1,
        default_args=task_defaults(project),
        params=report_form(reports),
        tags={"meshmart"},
    ):
        report_tasks(project, FLOW)
