"""Run as a module: runs DAGs to their end in one process, without a scheduler.

Arguments: a file descriptor, to which the id of each finished task is written, then the DAGs' ids.
"""

import os
import sys

from airflow.dag_processing.dagbag import DagBag

from meshmart.local.metadata import prepare


def main(descriptor: str, *dag_ids: str) -> int:
    prepare()
    dags = DagBag().dags
    with os.fdopen(int(descriptor), "w", buffering=1) as finished:
        for dag_id in dag_ids:
            for task in dags[dag_id].tasks:
                task.retries = 0  # Someone is waiting at the terminal.
                if not task.inherits_from_empty_operator:  # With a callback, Airflow would have to run it.
                    task.on_success_callback = [lambda context: print(context["ti"].task_id, file=finished)]
            # dag.test() returns a failed run rather than raising.
            if dags[dag_id].test(logical_date=None).state != "success":
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
