"""
### Record which stores are open

At 10:00 in the shop's time zone, when the stores have opened, loads the tables that declare `flow: store_status`.
A zipper among them gets a new version for each store that has closed or reopened.
"""

from airflow.sdk import DAG, CronTriggerTimetable

from meshmart.airflow.forms import load_form
from meshmart.airflow.wiring import flow_tasks, project_of, task_defaults

FLOW = "store_status"
project = project_of(__file__)

if FLOW in project.flows:
    with DAG(
        FLOW,
        description="Store openings and closures, with their history",
        doc_md=__doc__,
        schedule=CronTriggerTimetable("0 10 * * *", timezone=project.settings.timezone, run_immediately=True),
        catchup=False,
        max_active_runs=1,
        max_active_tasks=project.settings.parallel_tasks,
        default_args=task_defaults(project),
        params=load_form(project, FLOW),
        tags={"meshmart"},
    ):
        flow_tasks(project, FLOW)
