"""
### Write the reports

Runs every query in `include/sql/reports/` and writes the results to a new folder under `.meshmart/reports/`,
which the task's log names. It starts when `warehouse_daily` has changed the marts.

Trigger it by hand for another period. An empty field takes the report's default, the latest period with data.
"""

from airflow.sdk import DAG

from meshmart.airflow.forms import report_form
from meshmart.airflow.marts import MARTS
from meshmart.airflow.operators import ReportsOperator
from meshmart.airflow.wiring import RETRIES, project_of

project = project_of(__file__)

if project.reports:
    with DAG(
        "olap_reports",
        description="The reports, whenever the marts change",
        doc_md=__doc__,
        schedule=[MARTS],
        # It only ever follows, and while paused it would miss changes.
        is_paused_upon_creation=False,
        max_active_runs=1,
        default_args=RETRIES,
        params=report_form(project),
        tags={"meshmart"},
    ):
        ReportsOperator(task_id="write_reports", project_root=project.root)
