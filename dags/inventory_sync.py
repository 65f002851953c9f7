"""
### Copy the stock levels

Every three hours, loads the tables that declare `flow: inventory_sync`. Other systems read those with `serve: true`
at `/meshmart/api/tables/<table>`, with an Airflow login.

If a read fails or is blocked, they go on getting the last good copy, and its age.
"""

from airflow.sdk import DAG, CronTriggerTimetable

from meshmart.airflow.forms import load_form
from meshmart.airflow.wiring import flow_tasks, project_of, task_defaults

FLOW = "inventory_sync"
project = project_of(__file__)

if FLOW in project.flows:
    with DAG(
        FLOW,
        description="Stock levels, for other systems",
        doc_md=__doc__,
        schedule=CronTriggerTimetable("0 */3 * * *", timezone=project.settings.timezone, run_immediately=True),
        catchup=False,
        max_active_runs=1,
        max_active_tasks=project.settings.parallel_tasks,
        default_args=task_defaults(project),
        params=load_form(project, FLOW),
        tags={"meshmart"},
    ):
        flow_tasks(project, FLOW)
