"""Life in the demo's shop, for `meshmart up --simulate`. Importing this does not import Airflow."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.generator.tables import sql_table
from meshmart.generator.tills import Tills
from meshmart.local.demo import LOGS_FOLDER, SHOP, log_days, warehouse_file
from meshmart.local.server import Server
from meshmart.project.graph import Project
from meshmart.project.settings import DAILY_FLOW

_SECONDS_BETWEEN_LINES = 5
_SECONDS_BETWEEN_CHANGES = 60


def use_demo_connections(root: Path) -> None:
    """The tills write to their source, so the user's own must be out of reach."""
    for name in [name for name in os.environ if name.startswith(("AIRFLOW_CONN_", "MESHMART_"))]:
        del os.environ[name]
    os.environ["MESHMART_SOURCE"] = f"sqlite:///{root / 'shop.db'}"


def move_on(project: Project) -> None:
    """Gives the other flows work: the click logs that are due arrive, stock moves, and a store closes or reopens."""
    logs = project.root / LOGS_FOLDER
    for day in log_days(project):
        if not (logs / f"clicks/{day}.csv").exists():
            SHOP.write(logs, tables=["clicks"], as_of=day, dated=True)
    stock, stores, store = sql_table("stock"), sql_table("store_status"), f"S-{random.randint(1, SHOP.stores)}"
    units = sa.case((stock.c.units_on_hand > 0, stock.c.units_on_hand - 1), else_=random.randint(20, 100))
    status = sa.case((stores.c.status == "open", "closed"), else_="open")
    engine = sa.create_engine(f"sqlite:///{project.root / 'shop.db'}", poolclass=sa.NullPool)
    # The tills may hold the file, and the next change is a minute away.
    with suppress(sa.exc.OperationalError), engine.begin() as connection:
        connection.execute(stock.update().where(stock.c.store_id == store).values(units_on_hand=units))
        connection.execute(stores.update().where(stores.c.store_id == "S-1").values(status=status))


@contextmanager
def simulating(root: Path, server: Server, show: Callable[[str], None]) -> Iterator[None]:
    project = Project.load(root)
    tills = Tills(url=f"sqlite:///{root / 'shop.db'}", timezone=project.settings.timezone)

    def change() -> None:
        while not tills.stop.wait(_SECONDS_BETWEEN_CHANGES):
            move_on(project)

    def watch() -> None:
        engine = engine_for(f"duckdb:///{warehouse_file(root)}")
        while not tills.stop.wait(_SECONDS_BETWEEN_LINES):
            with suppress(MeshmartError), engine.reading() as warehouse:
                totals = sql("SELECT SUM(sales), SUM(revenue) FROM dm_store_product_analysis")
                ((sales, revenue),) = warehouse.rows(totals)
                show(f"{time.strftime('%H:%M:%S')}  {sales:,} sales, revenue {revenue:,}")

    move_on(project)
    for dag_id in ("sales_live", *(flow for flow in project.flows if flow != DAILY_FLOW)):
        server.unpause(dag_id)
    threads = [threading.Thread(target=work) for work in (tills.sell, watch, change)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        tills.stop.set()
        for thread in threads:
            thread.join()
