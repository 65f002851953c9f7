"""A zipper of 1M keys with 1% changed: on DuckDB against dlt, dbt and SQLMesh, on MariaDB against LOAD DATA."""

import shutil
import statistics
from datetime import timedelta

from benchmarks.harness.files import load_csv, write_rows
from benchmarks.harness.measuring import Measurement
from benchmarks.harness.peers import DBT, DLT, PEER_FILES, SQLMESH, Peer
from benchmarks.harness.results import Target, cells, print_table, seconds, typical
from benchmarks.harness.rows import NO_DATABASE, Fingerprint, fingerprint, require_same
from benchmarks.harness.workbench import DUCKDB, MARIADB, Workbench
from benchmarks.parts.goods import COLUMNS, FIRST_DAY, OPEN, VERSION, Goods, Zipper

KEYS = 1_000_000


class PeerHistory:
    """Each peer reads goods.parquet in its folder, and keeps history.goods in warehouse.duckdb."""

    peer: Peer
    validity_prefix: str

    def __init__(self, bench: Workbench, goods: Goods) -> None:
        self.goods, self.folder = goods, bench.new_folder(f"zipper-{self.peer.name}")
        if (project := PEER_FILES / self.peer.name.lower()).is_dir():
            shutil.copytree(project, self.folder, dirs_exist_ok=True)

    def command(self, day: int) -> list[str]:
        raise NotImplementedError

    def load(self, day: int) -> Measurement:
        (link := self.folder / "goods.parquet").unlink(missing_ok=True)
        link.hardlink_to(self.goods.file(day))
        return self.peer.measure(self.folder, *self.command(day))

    def history(self) -> Fingerprint:
        """A peer stamps versions with the time of its run, so its nth stamp stands for the nth day."""

        def day_of(column: str) -> str:
            return f"DATE '{FIRST_DAY}' + CAST(DENSE_RANK() OVER (ORDER BY {column} NULLS LAST) - 1 AS INTEGER)"

        start, end = f"{self.validity_prefix}valid_from", f"{self.validity_prefix}valid_to"
        versions = f"""(SELECT id, name, price, {day_of(start)} AS start_date,
                            IF({end} IS NULL, {OPEN}, {day_of(end)}) AS end_date FROM history.goods)"""
        return fingerprint(f"duckdb:///{self.folder}/warehouse.duckdb", VERSION, versions)


class DltHistory(PeerHistory):
    peer, validity_prefix = DLT, "_dlt_"

    def command(self, day: int) -> list[str]:
        return ["python", str(PEER_FILES / "dlt_history.py")]


class DbtHistory(PeerHistory):
    peer, validity_prefix = DBT, "dbt_"

    def command(self, day: int) -> list[str]:
        return ["dbt", "snapshot", "--quiet", "--no-write-json", "--no-version-check", "--log-level-file", "none"]


class SqlMeshHistory(PeerHistory):
    peer, validity_prefix = SQLMESH, ""

    def command(self, day: int) -> list[str]:
        if day:
            return ["sqlmesh", "run", "--skip-janitor", "--end", str(FIRST_DAY + timedelta(day))]
        quickly = ["--auto-apply", "--no-prompts", "--skip-tests", "--skip-linter", "--no-diff"]
        return ["sqlmesh", "plan", *quickly, "--execution-time", f"{FIRST_DAY + timedelta(1)} 00:00:01"]


def _on_duckdb(bench: Workbench, goods: Goods) -> None:
    peers = [kind(bench, goods) for kind in (DltHistory, DbtHistory, SqlMeshHistory)]
    tools = {"meshmart": Zipper(bench, goods, DUCKDB), **{one.peer.name: one for one in peers}}
    first, *days = ({name: tool.load(day) for name, tool in tools.items()} for day in range(bench.repeats + 1))
    require_same(expected := goods.history(bench.repeats), {name: tool.history() for name, tool in tools.items()})
    daily = {name: typical([day[name] for day in days]) for name in tools}
    verdicts = {name: Target("more than", 1).judge(daily[name].seconds / daily["meshmart"].seconds) for name in tools}
    verdicts["meshmart"] = []
    print_table(
        f"Zipper of {goods.keys:,} keys, 1% changed, DuckDB",
        ["Tool", "First load", "Peak memory", "A changed day", "Peak memory", "Against meshmart", "Target"],
        [[name, *cells(first[name]), *cells(daily[name]), *verdicts[name]] for name in tools],
        f"A changed day is the median of {bench.repeats}; first loads ran once. "
        f"Each has the {expected.rows:,} versions that the input gives. "
        f"Peers: {'; '.join(one.peer.versions() for one in peers)}.",
    )


def _on_mariadb(bench: Workbench, goods: Goods) -> None:
    zipper, file = Zipper(bench, goods, MARIADB), write_rows(goods.select(1), goods.folder / "goods.csv")
    first, days, loads, copies = zipper.load(0), [], [], bench.mariadb.new_database()
    for day in range(1, bench.repeats + 1):
        days.append(zipper.load(day))
        loads.append(load_csv(copies, f"goods_{day}", "id BIGINT PRIMARY KEY, name TEXT, price DECIMAL(8,2)", file))
    require_same(expected := goods.history(bench.repeats), {"meshmart": zipper.history()})
    copied = fingerprint(copies, COLUMNS, "goods_1")
    require_same(fingerprint(NO_DATABASE, COLUMNS, f"({goods.select(1)})"), {"LOAD DATA": copied})
    daily, bare = typical(days), statistics.median(loads)
    print_table(
        f"Zipper of {goods.keys:,} keys, 1% changed, MariaDB",
        ["Work", "Time", "Peak memory", "Against LOAD DATA", "Target"],
        [
            ["LOAD DATA in key order, the statement alone", seconds(bare)],
            ["meshmart, a changed day", *cells(daily), *Target("at most", 3).judge(daily.seconds / bare)],
            ["meshmart, the first load, once", *cells(first)],
        ],
        f"Medians of {bench.repeats}. meshmart has the {expected.rows:,} versions that the input gives.",
    )


def zipper(bench: Workbench) -> None:
    goods = Goods(bench.scaled(KEYS), bench.new_folder("goods"))
    for kind in bench.warehouses:
        (_on_duckdb if kind == DUCKDB else _on_mariadb)(bench, goods)
