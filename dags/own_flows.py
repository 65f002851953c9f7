"""
### A flow of this project

It is declared under `flows` in `meshmart.yaml`. It loads the source tables that name it in their `flow`, and builds
what is below them.

Trigger it with the form empty to load all that is not yet loaded, or with dates to build only those.
"""

from airflow.sdk import DAG, CronTriggerTimetable

from meshmart.airflow.forms import load_form
from meshmart.airflow.wiring import flow_tasks, project_of, task_defaults

project = project_of(__file__)

for name, flow in project.settings.flows.items():
    if name in project.flows:
        with DAG(
            name,
            description=flow.description or None,
            doc_md=__doc__,
            schedule=CronTriggerTimetable(flow.schedule, timezone=project.settings.timezone) if flow.schedule else None,
            catchup=False,
            max_active_runs=1,
            max_active_tasks=project.settings.parallel_tasks,
            default_args=task_defaults(project),
            params=load_form(project, name),
            tags={"meshmart"},
        ):
            flow_tasks(project, name)
