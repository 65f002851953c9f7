"""Run as a module: `airflow dag-processor`, with the project already loaded.

Each DAG file is parsed in a fork of it, twice a minute, and each would otherwise parse all of the project's SELECTs.
"""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

from meshmart.core.errors import DeclarationError
from meshmart.project.current import project_at


def main() -> None:
    # The DAG files meet the mistake again, and Airflow shows it.
    with suppress(DeclarationError):
        project_at(Path(os.environ["MESHMART_PROJECT"]))

    from airflow.__main__ import main as airflow

    gc.freeze()
    sys.argv = ["airflow", "dag-processor"]
    airflow()


if __name__ == "__main__":
    main()
