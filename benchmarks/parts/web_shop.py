"""The web shop from MariaDB to tested marts with history in DuckDB, against dlt with dbt."""

import shutil
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.harness.measuring import Measurement, measure
from benchmarks.harness.peers import DBT, DLT, PEER_FILES
from benchmarks.harness.results import Target, cells, print_table, seconds, typical
from benchmarks.harness.rows import Fingerprint, fingerprint, require_same
from benchmarks.harness.workbench import DUCKDB, Workbench
from benchmarks.parts.web_shop_source import CHANGING, DAYS, MARTS, marts_by_the_source, open_shop, trade
from meshmart.local.scaffold import example_files
from tests.support.projects import Project

ORDERS = 500_000


def with_cursors(bench: Workbench, source: str) -> Project:
    project = bench.new_project("web-shop", DUCKDB, source)
    for name, content in example_files("web-shop").items():
        project.write(str(name), content.decode())
    for table in CHANGING:
        fields = "cursor: updated_at\n" + ("" if table == "orders" else "modified_at: updated_at\n")
        project.edit(f"include/tables/ods_{table}.yaml", "columns:\n", f"{fields}columns:\n  updated_at: timestamp\n")
    return project


def _parsed_dbt_project(bench: Workbench) -> Path:
    """dbt keeps what it has parsed, as it would from a deployment."""
    shutil.copytree(PEER_FILES / "dbt_web_shop", folder := bench.new_folder("dlt-dbt"), dirs_exist_ok=True)
    DBT.measure(folder, "dbt", "parse")
    return folder


def _run_peers(folder: Path, source: str) -> Measurement:
    load = DLT.measure(folder, "python", PEER_FILES / "dlt_web_shop.py", source)
    build = DBT.measure(folder, "dbt", "build", "--no-write-json", "--log-level-file", "none")
    return Measurement(load.seconds + build.seconds, max(load.peak_mib, build.peak_mib))


def _check(answers: Mapping[str, Fingerprint], project: Project, peers: Path) -> None:
    warehouses = {"meshmart": project.warehouse, "dlt with dbt": f"duckdb:///{peers}/warehouse.duckdb"}
    for mart, columns in MARTS.items():
        found = {f"{tool}'s {mart}": fingerprint(url, columns, mart) for tool, url in warehouses.items()}
        require_same(answers[mart], found)


def _mean(runs: Sequence[Measurement]) -> Measurement:
    """A median would leave out work that the first load has put off to the first new day."""
    return Measurement(statistics.mean(run.seconds for run in runs), max(run.peak_mib for run in runs))


def _line(work: str, ours: Measurement, theirs: Measurement, ratio: float) -> list[str]:
    return [work, *cells(ours), *cells(theirs), *Target("at least", ratio).judge(theirs.seconds / ours.seconds)]


def web_shop(bench: Workbench) -> None:
    source, orders, firsts, days = bench.mariadb.new_database(), bench.scaled(ORDERS), [], []
    open_shop(source, orders)
    answers, parsed = marts_by_the_source(source), _parsed_dbt_project(bench)
    for _ in range(bench.repeats):
        project, peers = with_cursors(bench, source), bench.new_folder("dlt-dbt")
        shutil.copytree(parsed, peers, dirs_exist_ok=True)
        firsts.append((measure(project), _run_peers(peers, source)))
        _check(answers, project, peers)
    for day in range(bench.repeats):
        trade(source, day, daily := max(10, orders // DAYS))
        days.append((measure(project), _run_peers(peers, source)))
    _check(marts_by_the_source(source), project, peers)
    print_table(
        f"The web shop's {3 * orders:,} lines, from MariaDB to tested marts with history in DuckDB",
        ["Work", "meshmart", "Peak memory", "dlt with dbt", "Peak memory", "Ratio", "Target"],
        [
            _line("First load", *map(typical, zip(*firsts, strict=True)), ratio=2),
            _line(f"A new day of {3 * daily:,} lines", *map(_mean, zip(*days, strict=True)), ratio=1.5),
        ],
        f"The first load is the median of {bench.repeats}, and the day is the mean of {bench.repeats}. meshmart's days "
        f"took {', '.join(seconds(ours.seconds) for ours, _ in days)}. Both left the marts that the source computes. "
        "Release 0.2.1 cannot read this project. dlt with dbt finds no deleted row and no edit that misses its cursor, "
        f"repairs no fact after a master is corrected, and publishes before it tests. {DLT.versions()}; "
        f"{DBT.versions()}.",
    )
