"""Run as a module: `airflow scheduler`, with the libraries that tasks need already imported.

Each task is forked from the scheduler, and would otherwise spend longer on these imports than on a day's rows.
"""

import importlib
import os
import sys

_LIBRARIES = ("duckdb", "great_expectations", "holidays", "pyarrow.compute", "sqlglot")


def main() -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    for library in _LIBRARIES:
        importlib.import_module(library)

    from airflow.__main__ import main as airflow

    # The log server would listen on every interface. The API server reads the log files instead.
    sys.argv = ["airflow", "scheduler", "--skip-serve-logs"]
    airflow()


if __name__ == "__main__":
    main()
