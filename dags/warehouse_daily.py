"""
### Load the warehouse

Lands the source in **ODS**, builds the star schema in **DW** and the marts in **DM**. Each task keeps one table,
and publishes it only after its checks pass. It runs at the shop's midnight, and `olap_reports` follows.

| To | Do this |
|---|---|
| load all that is not yet loaded | trigger it with the form empty |
| build a range of dates in one run | trigger it with *From* and *To* |
| run only some tables | trigger it with their names under *Only these tables* |
| have one run for each day | backfill |
| load a restored backup | trigger it with *As of* |
| let a true mass deletion through | trigger it with the table under *Accept guards of* |
| recover from a failure | read the task's log, fix the cause, and clear the task with its downstream tasks |

Any task or run can be repeated, in any order or at the same time. Dates are those of the shop's time
zone, and go under *Run Parameters*: *Logical Date* and *Data Interval* choose none.
"""

from airflow.sdk import DAG, CronDataIntervalTimetable

from meshmart.airflow.forms import load_form
from meshmart.airflow.marts import AnnounceMartsOperator
from meshmart.airflow.wiring import project_of, step_tasks, task_defaults

project = project_of(__file__)

if "warehouse_daily" in project.flows:
    # No start_date: a run dated before it would succeed without running a task.
    with DAG(
        "warehouse_daily",
        description="Source to ODS, DW and DM",
        doc_md=__doc__,
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone=project.settings.timezone),
        catchup=False,
        max_active_tasks=project.settings.parallel_tasks,
        default_args=task_defaults(project),
        params=load_form(project),
        tags={"meshmart"},
    ):
        tasks = step_tasks(project)
        list(tasks.values()) >> AnnounceMartsOperator(task_id="announce_marts", project_root=project.root)
