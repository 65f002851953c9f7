"""Run as a module: `airflow scheduler`, with the libraries and the project that tasks need already loaded.

Each task is forked from the scheduler, and would otherwise spend longer on these than on a day's rows.
"""

import gc
import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from meshmart.core.errors import DeclarationError
from meshmart.project.current import project_at

_LIBRARIES = (
    "great_expectations",
    "holidays",
    "pyarrow.compute",
    "sqlalchemy.dialects.mysql.pymysql",
    "sqlglot.dialects.duckdb",
    "sqlglot.dialects.mysql",
    "meshmart.runtime.runner",
    "meshmart.engines.duckdb",
    "meshmart.engines.mysql",
    "meshmart.loads.files",
    "meshmart.loads.database.reader",
    "meshmart.loads.kinds.incremental",
)


def main() -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    for library in _LIBRARIES:
        importlib.import_module(library)
    # A mistake is the DAG processor's to report, and with a DAG bundle there is no project here.
    with suppress(DeclarationError):
        project_at(Path(os.environ.get("MESHMART_PROJECT") or "."))

    from airflow.__main__ import main as airflow

    # A task's garbage collector would otherwise walk all of this, and so copy the pages that it shares.
    gc.freeze()
    # The log server would listen on every interface. The API server reads the log files instead.
    sys.argv = ["airflow", "scheduler", "--skip-serve-logs"]
    airflow()


if __name__ == "__main__":
    main()
