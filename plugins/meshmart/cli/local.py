"""Commands that set meshmart up on this machine: init, up and demo."""

import csv
import os
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

DEMO_FOLDER = ".meshmart-demo"
_DEMO_REPORTS = {
    "top_stores": "The stores with the most revenue in the last month",
    "weekend_products": "The products with the most weekend revenue",
}


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the project goes. Nothing is overwritten.")],
    example: Annotated[
        str | None, typer.Option(help="Start with the tables of an example: metro, complete-journey or web-shop.")
    ] = None,
) -> None:
    """Make a new project."""
    from meshmart.local.scaffold import create_project
    from meshmart.project.graph import Project

    create_project(folder, example)
    typer.echo(folder.resolve())
    project = Project.load(folder)
    steps = ["set MESHMART_SOURCE"] * (not project.settings.sources) + ["`meshmart add` its tables"] * (not example)
    typer.echo(f"Next, in that folder: {', then '.join([*steps, '`meshmart run` or `meshmart up`'])}.", err=True)


def up(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8080, or a free port if that is taken.")
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Run the demo's shop instead, with tills selling and its DAGs on.")
    ] = False,
) -> None:
    """Run Airflow on loopback with this project's DAGs, until stopped."""
    from meshmart.connections.locations import Connections, connection_id
    from meshmart.local.home import USER, AirflowHome
    from meshmart.local.server import serving
    from meshmart.project.graph import Project
    from meshmart.project.settings import MAIN_SOURCE

    if simulate:
        from meshmart.local.demo import LOGS_FOLDER, warehouse_file
        from meshmart.local.simulation import simulating, use_demo_connections

        root = Path.cwd() / DEMO_FOLDER
        if not (warehouse_file(root).exists() and (root / LOGS_FOLDER).is_dir()):
            _run_demo(root)
        use_demo_connections(root)
    else:
        root = Project.read(Path.cwd()).root
    project = Project.read(root)
    connections = Connections.resolve(project)
    typer.echo(f"Warehouse: {connections.warehouse_name}, unless Airflow has a connection meshmart_warehouse", err=True)
    typer.echo("Starting Airflow...", err=True)
    known = {MAIN_SOURCE: connections.source, **connections.other_sources}
    unset = [connection_id(source) for source in project.sources or [MAIN_SOURCE] if not known.get(source)]
    unset = [name for name in unset if not os.environ.get(f"AIRFLOW_CONN_{name.upper()}")]
    with suppress(KeyboardInterrupt), serving(AirflowHome(root), port, paused=bool(unset)) as server:
        typer.echo(f"URL: {server.url}\nLogin: {USER}\nPassword: {server.password}")
        for name in unset:
            typer.echo(f"{name.upper()} is not set. Add the connection {name}, then unpause the DAGs.", err=True)
        typer.echo("Stop with Ctrl-C.", err=True)
        with simulating(root, server, typer.echo) if simulate else nullcontext():
            server.watch()
    typer.echo("Airflow has stopped.", err=True)


def _run_demo(root: Path) -> dict[str, Path]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    from meshmart.local.demo import run_demo, warehouse_file

    typer.echo(f"Warehouse: duckdb:///{warehouse_file(root)}", err=True)
    with Progress("{task.description}", BarColumn(), TimeElapsedColumn(), console=Console(stderr=True)) as progress:
        return run_demo(root, progress)


def demo() -> None:
    """Generate a shop, run the real DAGs on it, and show the results."""
    reports = _run_demo(Path.cwd() / DEMO_FOLDER)
    for name, title in _DEMO_REPORTS.items():
        _show(title, reports["olap_reports"] / f"{name}.csv")
    typer.echo(f"\nOpen in a browser\nAll reports: {reports['olap_reports'] / 'index.html'}")
    typer.echo(f"Forecast and anomalies: {reports['sales_mining'] / 'index.html'}")
    typer.echo("See these runs in Airflow, with tills selling: meshmart up --simulate", err=True)


def _show(title: str, report: Path) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    with report.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    shown = header.index("revenue") + 1
    table = Table(*header[:shown], box=box.SIMPLE_HEAD, show_edge=False)
    table.columns[-1].justify = "right"
    for row in rows:
        table.add_row(*row[:shown])
    typer.echo(f"\n{title}")
    Console(markup=False).print(table)
