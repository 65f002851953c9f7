"""A generated shop taken through the real DAGs, for `meshmart demo`. Importing this does not import Airflow."""

import os
import shutil
from datetime import date
from pathlib import Path

from rich.progress import Progress

from meshmart.connections.locations import STATE_FOLDER, Connections
from meshmart.core.business_time import DAY, now
from meshmart.generator import Shop
from meshmart.local.home import AirflowHome
from meshmart.local.processes import children
from meshmart.local.scaffold import create_project, example_files
from meshmart.project.graph import Project
from meshmart.runtime.run import Run
from meshmart.runtime.runner import run_step

SHOP = Shop(seed=2008, sales=50_000, products=200, customers=500, days_between_price_changes=60)
REPORT_FLOWS = ("olap_reports", "sales_mining")
LOGS_FOLDER = "web-logs"
_LOG_DAYS = 7


def run_demo(root: Path, progress: Progress) -> dict[str, Path]:
    """Builds the demo's project afresh in `root`, and returns the folder of each flow's reports."""
    home = AirflowHome(root)
    with home.claimed():
        _empty(root, keep=home.folder)
        create_demo_project(root)
        project = Project.load(root)
        logs = {"web": str(root / LOGS_FOLDER)}
        connections = Connections(f"sqlite:///{root / 'shop.db'}", f"duckdb:///{warehouse_file(root)}", logs)
        _generate(project, connections, progress)
        _run_dags(project, connections, home, progress)
    return {flow: max((root / STATE_FOLDER).glob(f"reports/*-{flow}")) for flow in REPORT_FLOWS}


def create_demo_project(root: Path) -> None:
    """METRO, with the tables of examples/demo laid over it."""
    create_project(root, "metro")
    for name, content in example_files("demo").items():
        (root / name).write_bytes(content)
    with (root / "meshmart.yaml").open("a", encoding="utf-8") as settings:
        settings.write(f"sources: {{web: {LOGS_FOLDER}}}\n")
        settings.write("# SQLite computes no checksums, so the live loop reads each row that it watches.\n")
        settings.write("live: {watch_rows: 2000}\n")


def log_days(project: Project) -> list[date]:
    """The last week, up to yesterday, for whose file events_daily waits."""
    today = project.clock.day_of(now())
    return [today - days * DAY for days in range(_LOG_DAYS, 0, -1)]


def warehouse_file(root: Path) -> Path:
    return root / STATE_FOLDER / "warehouse.duckdb"


def _empty(folder: Path, keep: Path) -> None:
    """Airflow's own folder stays: it holds the claim, and a database that takes seconds to create."""
    for path in folder.iterdir():
        if path in keep.parents:
            _empty(path, keep)
        elif path.is_file() or path.is_symlink():
            path.unlink()
        elif path != keep:
            shutil.rmtree(path)


def _generate(project: Project, connections: Connections, progress: Progress) -> None:
    source = str(connections.source)
    # A live table shows only today's rows, so the year's master data is landed as restored backups would be.
    SHOP.write(source, tables=["customers"])
    run_step(Run(project, connections, as_of=SHOP.first_day), "ods_customers")
    for day in progress.track(SHOP.price_days, description="Landing a year of price lists"):
        SHOP.write(source, tables=["products"], as_of=day, replace=True)
        run_step(Run(project, connections, as_of=day), "ods_products")
    bar = progress.add_task(f"Generating {SHOP.sales:,} sales", total=SHOP.sales)
    SHOP.write(source, tables=["transactions"], on_rows=lambda rows: progress.advance(bar, rows))
    days = log_days(project)
    # The first store closed a week ago for its refit, and is open again when store_status runs.
    for state_of, read_on in ((SHOP.first_day, SHOP.first_day), (SHOP.first_refit_day, days[0])):
        SHOP.write(source, tables=["store_status"], as_of=state_of, replace=True)
        run_step(Run(project, connections, as_of=read_on), "ods_store_status")
    SHOP.write(source, tables=["stock", "store_status"], replace=True)
    del days[_LOG_DAYS // 2]  # It arrives late, under `up --simulate`.
    for day in days:
        SHOP.write(project.root / LOGS_FOLDER, tables=["clicks"], as_of=day, dated=True)


def _run_dags(project: Project, connections: Connections, home: AirflowHome, progress: Progress) -> None:
    # The user's own source, warehouse and Airflow must never meet generated sales.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "MESHMART"))}
    environment = {
        **home.environment(inherited),
        "MESHMART_SOURCE": str(connections.source),
        "MESHMART_WAREHOUSE": connections.warehouse,
    }
    # Beside the steps: announce_marts, the two sensors and each write_reports.
    tasks = sum(len(project.tasks_of(flow)) for flow in project.flows) + 3 + len(REPORT_FLOWS)
    bar = progress.add_task("Running the DAGs in Airflow", total=tasks)
    reading, writing = os.pipe()
    with children(home, environment) as group, os.fdopen(reading) as finished_tasks:
        arguments = (str(writing), *project.flows, *REPORT_FLOWS)
        dag_test = group.start("demo-run", "meshmart.local.dag_test", *arguments, pass_fds=[writing])
        os.close(writing)
        for _ in finished_tasks:
            progress.advance(bar)
        dag_test.finish()
