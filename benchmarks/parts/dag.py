"""METRO's whole year as one DAG run under the real scheduler, against a run that adds its last day."""

import csv
import json
import shutil
import statistics
from datetime import datetime
from pathlib import Path

from benchmarks.harness.measuring import measure
from benchmarks.harness.results import Target, print_table, seconds
from benchmarks.harness.rows import NO_DATABASE, Fingerprint, fingerprint, money, require_same
from benchmarks.harness.workbench import Workbench
from meshmart.generator import Shop
from meshmart.local.scaffold import create_project
from tests.support.airflow_api import DAILY, Airflow, meshmart_up
from tests.support.projects import METRO_DATA, Project

FACT = ["transaction_id", "sale_date", "store_id", "product_id", "quantity", money("total_sale")]


def _expected(exports: Path) -> Fingerprint:
    facts = f"""(SELECT *, CAST(t_date AS DATE) AS sale_date, quantity * CAST(price AS DECIMAL(12,2)) AS total_sale
                 FROM '{exports}/transactions.csv' JOIN '{exports}/products.csv' USING (product_id))"""
    return fingerprint(NO_DATABASE, FACT, facts)


def _timed_run(airflow: Airflow, warehouse: str, first: str, last: str) -> float:
    """From the run's start to its end, as Airflow records them."""
    airflow.connect("meshmart_warehouse", conn_type="generic", host=warehouse)
    earlier = len(airflow.runs())
    run_id = airflow.trigger(from_date=first, to_date=last)
    run = airflow.finished(earlier + 1)[run_id]
    if run["state"] != "success":
        failed = [name for name, task in airflow.tasks(run_id).items() if task["state"] == "failed"]
        raise SystemExit(f"The run from {first} to {last} failed in {', '.join(failed)}.")
    return (datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["start_date"])).total_seconds()


def dag(bench: Workbench) -> None:
    kind = bench.warehouses[0]
    create_project(root := bench.new_folder("dag"), "metro")
    exports = root / "exports"
    if METRO_DATA.is_dir():
        shutil.copytree(METRO_DATA, exports, copy_function=shutil.copyfile)
    else:
        Shop(faulty_share=0).write(exports)
    whole = (file := exports / "transactions.csv").read_text()
    header, *lines = whole.splitlines(keepends=True)
    days = [row["t_date"][:10] for row in csv.DictReader([header.lower(), *lines])]
    first, last = min(days), max(days)

    def new_warehouse() -> str:
        return bench.new_warehouse(kind, bench.new_folder("dag-warehouse"))

    # The one-day run finds its tables made and the other days loaded, so that it does no more than a day's work.
    file.write_text("".join([header, *(line for line, day in zip(lines, days, strict=True) if day != last)]))
    pairs = [(new_warehouse(), new_warehouse()) for _ in range(bench.repeats)]
    for _, loaded in pairs:
        measure(Project(root, loaded))
    file.write_text(whole)

    with meshmart_up(root) as airflow:
        airflow.connect("meshmart_source", conn_type="fs", extra=json.dumps({"path": str(exports)}))
        airflow.connect("meshmart_warehouse", conn_type="generic", host=new_warehouse())
        airflow.call("PATCH", "/dags/olap_reports", is_paused=True)
        # Last night's scheduled run starts at once, and serves as the warm-up.
        airflow.call("PATCH", DAILY, is_paused=False)
        airflow.finished(1)
        turns = [
            (_timed_run(airflow, empty, first, last), _timed_run(airflow, loaded, last, last))
            for empty, loaded in pairs
        ]
    for pair in pairs:
        found = (fingerprint(warehouse, FACT, "dw_fact_sales") for warehouse in pair)
        require_same(_expected(exports), dict(zip(("the year's run", "the day's run"), found, strict=True)))
    year, day = map(statistics.median, zip(*turns, strict=True))
    print_table(
        f"One DAG run of {len(lines):,} {'METRO' if METRO_DATA.is_dir() else 'generated'} sales, files to {kind}",
        ["Run", "Time", "Against one day", "Target"],
        [
            [f"the last day, {days.count(last)} sales, on top of the rest", seconds(day)],
            ["the whole year, into an empty warehouse", seconds(year), *Target("at most", 3).judge(year / day)],
        ],
        f"Medians of {bench.repeats}, after a warm-up run. Both end with the facts that the input gives.",
    )
