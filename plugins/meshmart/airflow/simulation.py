"""Tills in the demo's shop, for `meshmart up --simulate`. Importing this does not import Airflow."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meshmart.airflow.demo import warehouse_file
from meshmart.airflow.server import Server
from meshmart.declarations.project import Project
from meshmart.engines import engine_for
from meshmart.errors import MeshmartError
from meshmart.generator.tills import Tills
from meshmart.statements import sql

_SECONDS_BETWEEN_LINES = 5


def use_demo_connections(root: Path) -> None:
    """The tills write to their source, so the user's own must be out of reach."""
    for name in [name for name in os.environ if name.startswith(("AIRFLOW_CONN_", "MESHMART_"))]:
        del os.environ[name]
    os.environ["MESHMART_SOURCE"] = f"sqlite:///{root / 'shop.db'}"


@contextmanager
def simulating(root: Path, server: Server, show: Callable[[str], None]) -> Iterator[None]:
    tills = Tills(url=f"sqlite:///{root / 'shop.db'}", timezone=Project.load(root).settings.timezone)

    def watch() -> None:
        engine = engine_for(f"duckdb:///{warehouse_file(root)}")
        while not tills.stop.wait(_SECONDS_BETWEEN_LINES):
            with suppress(MeshmartError), engine.reading() as warehouse:
                totals = sql("SELECT SUM(sales), SUM(revenue) FROM dm_store_product_analysis")
                ((sales, revenue),) = warehouse.rows(totals)
                show(f"{time.strftime('%H:%M:%S')}  {sales:,} sales, revenue {revenue:,}")

    server.unpause("sales_live")
    threads = [threading.Thread(target=work) for work in (tills.sell, watch)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        tills.stop.set()
        for thread in threads:
            thread.join()
