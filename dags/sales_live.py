"""
### Keep the marts current within seconds

One task loops through the steps of `warehouse_daily`, a small batch at a time. After its shift, an hour by default,
it hands over to the next run. It holds one worker, and starts paused: unpause it to go live.

A blocked table holds back the tables below it and alerts. The loop tries it again by itself, so correct the source
and wait. `meshmart status` and the overview page show the lag.
"""

from datetime import UTC, datetime

from airflow.sdk import DAG

from meshmart.airflow.live import CoolDownOperator, LiveLoopOperator
from meshmart.airflow.wiring import project_of, task_defaults

project = project_of(__file__)
daily = (table for name, table in project.tables.items() if "warehouse_daily" in project.flows_of[name])

if any(table.kind == "incremental" for table in daily):
    with DAG(
        "sales_live",
        description="Source to marts, continuously",
        doc_md=__doc__,
        schedule="@continuous",
        # Without one, the second run would get the first one's logical date, and Airflow would never create it.
        start_date=datetime(1990, 1, 1, tzinfo=UTC),
        max_active_runs=1,
        is_paused_upon_creation=True,
        default_args=task_defaults(project),
        tags={"meshmart"},
    ):
        LiveLoopOperator(task_id="loop", project_root=project.root) >> CoolDownOperator(task_id="cool_down")
