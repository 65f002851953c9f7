"""
### Keep the warehouse in order

Runs at 04:00 in the shop's time zone, and never reads the source. The tasks do not depend on each other.

| Task | Does | Fails when |
|---|---|---|
| `archive_logs` | moves old run logs, checks and profiles to `.meshmart/archive/` | it cannot write there |
| `prune_reports` | deletes old report folders and quality pages, but never the newest | it cannot delete them |
| `check_storage` | logs each table's size | a disk is nearly full |
| `audit_warehouse` | computes DW and DM again from ODS, and compares | a published row is wrong |
| `check_freshness` | looks at the age of each table's data | data is stale |

The limits are under `housekeeping` and `alerts` in `meshmart.yaml`.
"""

from airflow.sdk import DAG, CronTriggerTimetable

from meshmart.airflow.housekeeping import ChoreOperator
from meshmart.airflow.wiring import project_of, task_defaults

project = project_of(__file__)

if project.tables:
    with DAG(
        "housekeeping",
        description="Archive, prune, and check storage, rows and freshness",
        doc_md=__doc__,
        schedule=CronTriggerTimetable("0 4 * * *", timezone=project.settings.timezone),
        catchup=False,
        max_active_runs=1,
        # The tasks take turns at the warehouse's lock, and waiting there would hold workers.
        max_active_tasks=2,
        default_args=task_defaults(project),
        tags={"meshmart"},
    ):
        for chore in ("archive_logs", "prune_reports", "check_storage", "audit_warehouse", "check_freshness"):
            ChoreOperator(task_id=chore, chore=chore, project_root=project.root)
