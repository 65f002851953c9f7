"""A generated shop taken through the real DAGs, for `meshmart demo`. Importing this does not import Airflow."""

import os
import shutil
from pathlib import Path

from rich.progress import Progress

from meshmart.airflow.home import AirflowHome
from meshmart.airflow.processes import children
from meshmart.connections import STATE_FOLDER, Connections
from meshmart.declarations.project import Project
from meshmart.generator import Shop
from meshmart.run import Run
from meshmart.runner import run_step
from meshmart.scaffold import create_project

SHOP = Shop(seed=2008, sales=50_000, products=200, customers=500, days_between_price_changes=60)
REPORT_FLOWS = ("olap_reports", "sales_mining")


def run_demo(root: Path, progress: Progress) -> dict[str, Path]:
    """Builds the demo's project afresh in `root`, and returns the folder of each flow's reports."""
    home = AirflowHome(root)
    with home.claimed():
        _empty(root, keep=home.folder)
        create_project(root, "metro")
        with (root / "meshmart.yaml").open("a", encoding="utf-8") as settings:
            settings.write("# SQLite computes no checksums, so the live loop reads each row that it watches.\n")
            settings.write("live: {watch_rows: 2000}\n")
        project = Project.load(root)
        connections = Connections(f"sqlite:///{root / 'shop.db'}", f"duckdb:///{warehouse_file(root)}")
        _generate(project, connections, progress)
        _run_dags(project, connections, home, progress)
    return {flow: max((root / STATE_FOLDER / "reports").glob(f"*-{flow}")) for flow in REPORT_FLOWS}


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


def _run_dags(project: Project, connections: Connections, home: AirflowHome, progress: Progress) -> None:
    # The user's own source, warehouse and Airflow must never meet generated sales.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "MESHMART"))}
    environment = {
        **home.environment(inherited),
        "MESHMART_SOURCE": str(connections.source),
        "MESHMART_WAREHOUSE": connections.warehouse,
    }
    # Beside the steps: announce_marts, wait_for_inputs and each write_reports.
    bar = progress.add_task("Running the DAGs in Airflow", total=len(project.tasks) + 2 + len(REPORT_FLOWS))
    reading, writing = os.pipe()
    with children(home, environment) as group, os.fdopen(reading) as finished_tasks:
        arguments = (str(writing), "warehouse_daily", *REPORT_FLOWS)
        rehearsal = group.start("demo-run", "meshmart.airflow.rehearsal", *arguments, pass_fds=[writing])
        os.close(writing)
        for _ in finished_tasks:
            progress.advance(bar)
        rehearsal.finish()
