"""A sequence of loads that can be killed anywhere. As a script: crashes.py ROOT WAREHOUSE KILL_AT

The process sends itself SIGKILL at its nth write boundary or, where KILL_AT has a decimal point, after so many
seconds. If it gets to the end, it prints how many boundaries it passed.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from meshmart.core.errors import MeshmartError
from meshmart.engines.duckdb import DuckDbWarehouse
from meshmart.engines.mysql import MySqlWarehouse
from tests.support.projects import REPOSITORY, Project
from tests.support.shops import GOODS, GOODS_HEADER, SALES_HEADER, declare_shop


def prepare(project):
    declare_shop(project, sales={"exports": "changes"})
    project.declare("ods_copies", kind="snapshot", source="goods", key=["id"], columns=GOODS)
    project.declare("ods_latest", kind="full", source="goods", columns=GOODS)
    project.export("goods/2024-03-01", GOODS_HEADER, "a,tea,1", "b,jam,2", "c,oil,3")
    project.export("goods/2024-03-02", GOODS_HEADER, "a,tea,4", "b,jam,bad", "d,rye,5")
    project.export("goods/2024-03-03", f"{GOODS_HEADER},note", "a,tea,6,new", "b,jam,2,", "c,oil,3,")
    for day in (1, 2, 3):
        sales = (f"{day}{n},{goods},2024-03-0{day},{n + 1}" for n, goods in enumerate("abcd"))
        project.export(f"sales/2024-03-0{day}", SALES_HEADER, *sales, f"10,a,2024-03-0{day},9")


def load(project):
    """A first load, a new column, and a day spliced in between."""
    for day in ("2024-03-01", "2024-03-03", "2024-03-02"):
        project.run(day)


def stored(project):
    held = project.query("SELECT table_name, row_key, reasons, scope FROM meta_quarantine ORDER BY 1, 2, 3, 4")
    return project.rows(), held


def killed_load(project, kill_at):
    return subprocess.run(
        [sys.executable, "-m", "tests.support.crashes", project.root, project.warehouse, str(kill_at)],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )


def watch_writes(on_boundary):
    """Calls back after each write, which is also before its commit, and after each commit."""
    for engine in (DuckDbWarehouse, MySqlWarehouse):
        for name in ("execute", "append", "remove", "create_table", "replace_table"):
            method = getattr(engine, name)

            def write(*arguments, original=method):
                original(*arguments)
                on_boundary()

            setattr(engine, name, write)

        @contextmanager
        def transaction(self, original=engine.transaction):
            with original(self):
                yield
            on_boundary()

        engine.transaction = transaction


def main(root, warehouse, kill_at):
    boundaries = count(1)

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    if "." in kill_at:
        timer = threading.Timer(float(kill_at), die)
        timer.daemon = True
        timer.start()
    watch_writes(lambda: str(next(boundaries)) == kill_at and die())
    try:
        load(Project(Path(root), warehouse))
    except MeshmartError as error:
        sys.exit(str(error))
    print(next(boundaries) - 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
