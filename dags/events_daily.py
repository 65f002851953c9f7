"""
### Load the click logs

Starts at the shop's midnight and waits, for up to 20 hours and without a worker, for yesterday's files. The log of
`wait_for_files` names them. It then takes the tables that declare `flow: events_daily` through the layers, with any
file for an earlier day that came late or was corrected.

Trigger it with the form empty to load the files that are there now. For chosen days, give dates or backfill.
"""

from datetime import timedelta

from airflow.sdk import DAG, CronDataIntervalTimetable

from meshmart.airflow.forms import load_form
from meshmart.airflow.sensors import ExportsSensor
from meshmart.airflow.wiring import flow_tasks, project_of, task_defaults

FLOW = "events_daily"
project = project_of(__file__)

if FLOW in project.flows:
    with DAG(
        FLOW,
        description="Yesterday's click logs to sessions and a funnel",
        doc_md=__doc__,
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone=project.settings.timezone),
        catchup=False,
        max_active_tasks=project.settings.parallel_tasks,
        default_args=task_defaults(project),
        params=load_form(project, FLOW),
        tags={"meshmart"},
    ):
        wait = ExportsSensor(
            task_id="wait_for_files",
            flow=FLOW,
            project_root=project.root,
            poke_interval=timedelta(minutes=5),
            timeout=timedelta(hours=20),
        )
        wait >> flow_tasks(project, FLOW)
