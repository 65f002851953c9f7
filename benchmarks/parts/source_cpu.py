"""The processor time that the source's server spends on a run that finds nothing new, against release 0.2.1."""

import re
import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness.measuring import measure_command
from benchmarks.harness.release import released
from benchmarks.harness.results import Target, print_table, seconds, times
from benchmarks.harness.rows import fingerprint, require_same
from benchmarks.harness.workbench import DUCKDB, Workbench, new_server, say
from benchmarks.parts.sales_history import SALES_A_YEAR
from meshmart.generator import Shop
from tests.support.mariadb_server import BINLOG, OwnServer, execute
from tests.support.projects import REPOSITORY, Project

_COMPARED = ["transaction_id", "product_id", "customer_id", "store_name", "time_id", "quantity"]
_GROWTH = 4
# Its first read is of the same kind at both sizes.
_UUID_SALES = 120_000
_WITH_UUIDS = """CREATE TABLE transactions (transaction_id CHAR(36) PRIMARY KEY)
    SELECT CAST(UUID() AS CHAR(36)) AS transaction_id, product_id, customer_id, store_id, store_name, time_id, t_date,
        quantity
    FROM {original}.transactions ORDER BY t_date DESC LIMIT {rows}"""


@dataclass(frozen=True)
class Costs:
    first: float
    second: float
    later: float


def _costs(
    bench: Workbench, server: OwnServer, url: str, version: Path, adapt: Callable[[Project], None], repeats: int
) -> Costs:
    """Of METRO's ODS tables, since no other table asks anything of the source."""
    project, process = bench.new_project("source-cpu", DUCKDB, url), psutil.Process(server.process.pid)
    (tables := project.root / "include/tables").mkdir(parents=True, exist_ok=True)
    shutil.copy(version / "include/meshmart.yaml", tables.parent)
    for file in (version / "include/tables").glob("ods_*.yaml"):
        shutil.copy(file, tables)
    adapt(project)
    environment = project.environment | {"PYTHONPATH": str(version / "plugins")}

    def run() -> float:
        before = sum(process.cpu_times()[:2])
        measure_command([sys.executable, "-m", "meshmart", "run"], project.root, environment)
        return sum(process.cpu_times()[:2]) - before

    first, second, *later = (run() for _ in range(2 + repeats))
    landed = fingerprint(project.warehouse, _COMPARED, "ods_transactions_current")
    require_same(fingerprint(url, _COMPARED, "transactions"), {"ods_transactions_current": landed})
    return Costs(first, second, statistics.median(later))


def _with_binlog(project: Project) -> None:
    with (project.root / "include/meshmart.yaml").open("a") as settings:
        settings.write("live: {capture: binlog}\n")


def _with_uuids(project: Project) -> None:
    file = project.root / "include/tables/ods_transactions.yaml"
    text = file.read_text().replace("cursor: transaction_id", "cursor: t_date")
    file.write_text(re.sub(r"(?m)^  transaction_id: .*", "  transaction_id: varchar(36)", text))


def _by_id(bench: Workbench, server: OwnServer, url: str, release: Path) -> None:
    before, now = (
        _costs(bench, server, url, version, lambda _: None, bench.repeats) for version in (release, REPOSITORY)
    )
    logged = _costs(bench, server, url, REPOSITORY, _with_binlog, bench.repeats)
    lines = [["0.2.1", *map(seconds, vars(before).values())]]
    for name, costs, target in (("Now", now, 3), ("Now, with binlog capture", logged, 20)):
        ratios = (before.second / max(costs.second, 0.01), before.later / max(costs.later, 0.01))
        verdicts = (cell for ratio in ratios for cell in Target("at least", target).judge(ratio))
        lines.append([name, *map(seconds, vars(costs).values()), *verdicts])
    print_table(
        f"The source's processor time for METRO with {bench.scaled(SALES_A_YEAR):,} sales",
        ["Version", "First load", "Second run", "Later runs", "Second: gain", "Target", "Later: gain", "Target"],
        lines,
        f"Later runs are the median of {bench.repeats}. ODS holds the source's sales in each case.",
    )


def _by_uuid(bench: Workbench, server: OwnServer, original: str, release: Path) -> None:
    sizes, urls, lines = [bench.scaled(_UUID_SALES), _GROWTH * bench.scaled(_UUID_SALES)], [], []
    for rows in sizes:
        urls.append(url := server.new_database())
        Shop(sales=1000).write(url, tables=("products", "customers"))
        execute(url, _WITH_UUIDS.format(original=original.rpartition("/")[2], rows=rows))
    for name, version in (("0.2.1", release), ("Now", REPOSITORY)):
        small, large = (max(_costs(bench, server, url, version, _with_uuids, 1).later, 0.01) for url in urls)
        verdict = Target("at most", 1.2 * _GROWTH).judge(large / small) if name == "Now" else [times(large / small)]
        lines.append([name, seconds(small), seconds(large), *verdict])
    print_table(
        "The same for a later run, with a UUID key and an unindexed cursor",
        ["Version", *(f"{rows:,} sales" for rows in sizes), "Growth", "Target"],
        lines,
    )


def source_cpu(bench: Workbench) -> None:
    release = released(bench.new_folder("release"))
    with new_server(*BINLOG) as server:
        say(f"Generating {bench.scaled(SALES_A_YEAR):,} sales")
        Shop(sales=bench.scaled(SALES_A_YEAR)).write(url := server.new_database())
        _by_id(bench, server, url, release)
        _by_uuid(bench, server, url, release)
