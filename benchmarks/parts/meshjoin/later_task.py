"""What a fact's build spends on preparing its master: in the first load, and in a later process for a day's sales."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.harness.results import Target, print_table
from benchmarks.harness.workbench import Workbench, say
from tests.support.mariadb_server import execute
from tests.support.projects import REPOSITORY, Project

KEYS, NEW_SALES = 400_000, 4000
MASTERS = {"integer": ("BIGINT", "{}"), "text": ("VARCHAR(12) COLLATE utf8mb4_general_ci", "CONCAT('P', {})")}

# Runs `meshmart run`, and adds up the time of the calls that prepare, by the type of the master's key.
_TIMED = """
import collections, json, pathlib, runpy, sys, time
from meshmart.meshjoin import MeshJoin
spent, path = collections.Counter(), pathlib.Path(sys.argv.pop(1))

def timed(owner, name, key_type):
    original = getattr(owner, name)
    def call(*arguments, **options):
        if sys._getframe(1).f_code.co_filename.endswith("audit.py"):
            return original(*arguments, **options)
        started = time.perf_counter()
        result = original(*arguments, **options)
        spent["integer" if "int" in str(key_type(arguments, result)) else "text"] += time.perf_counter() - started
        path.write_text(json.dumps(spent))
        return result
    setattr(owner, name, call)

def key_of(master):
    return master.rows.schema.field(master.key[0]).type

timed(MeshJoin, "__init__", lambda arguments, _: key_of(arguments[1][0]))
if sys.argv.pop(1) == "all":
    from meshmart.builds.fact.masters import Master
    from meshmart.engines import local_join
    timed(Master, "rows_for", lambda arguments, _: arguments[0].key["id"])
    timed(local_join, "_master", lambda _, master: key_of(master))
runpy.run_module("meshmart", run_name="__main__")
"""


def _sell(source: str, first: int, count: int, keys: int, at: str) -> None:
    chosen = ", ".join(key.format(f"1 + seq * 7919 MOD {keys}") for _, key in MASTERS.values())
    execute(source, f"INSERT INTO sales SELECT seq, {at}, {chosen} FROM seq_{first}_to_{first + count - 1}")


def _shop(bench: Workbench, keys: int) -> str:
    source = bench.mariadb.new_database()
    for name, (column, key) in MASTERS.items():
        execute(
            source,
            f"CREATE TABLE by_{name} (id {column} PRIMARY KEY, price INT)",
            f"INSERT INTO by_{name} SELECT {key.format('seq')}, seq FROM seq_1_to_{keys}",
        )
    columns = ", ".join(f"{name}_id {column}" for name, (column, _) in MASTERS.items())
    execute(source, f"CREATE TABLE sales (id BIGINT PRIMARY KEY, sold_at DATETIME, {columns})")
    _sell(source, 1, keys // 4, keys, "'2024-03-01 12:00:00'")
    return source


def _declare(project: Project) -> None:
    types = {"integer": "integer", "text": "varchar(12)"}
    sales = {"id": "integer", "sold_at": "timestamp"} | {f"{name}_id": one for name, one in types.items()}
    project.declare("ods_sales", kind="incremental", key=["id"], columns=sales)
    for name, one in types.items():
        project.declare(f"ods_by_{name}", kind="zipper", key=["id"], columns={"id": one, "price": "integer"})
        project.declare(
            f"dw_{name}_sales",
            f"SELECT id, sold_at, {name}_id FROM ods_sales_current",
            kind="fact",
            key=["id"],
            event_time="sold_at",
            date_column="sale_date",
            enrich=[{"master": f"dw_by_{name}", "by": f"{name}_id", "take": ["price"]}],
        )


def _preparing(project: Project, version: Path) -> dict[str, float]:
    path, calls = project.root / "spent.json", "all" if version == REPOSITORY else "constructor"
    path.unlink(missing_ok=True)
    environment = project.environment | {"PYTHONPATH": str(version / "plugins")}
    command = [sys.executable, "-c", _TIMED, path, calls, "run"]
    if (run := subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True)).returncode:
        sys.exit(run.stdout + run.stderr)
    return json.loads(path.read_text())


def _check(project: Project, source: str, first_new: int) -> None:
    for name in MASTERS:
        new = f"SELECT s.id, price FROM sales AS s JOIN by_{name} AS m ON m.id = {name}_id WHERE s.id >= {first_new}"
        if sorted(project.query(f"SELECT id, price FROM dw_{name}_sales WHERE id >= {first_new}")) != sorted(
            execute(source, new)
        ):
            sys.exit(f"The new sales in dw_{name}_sales do not have the prices that the source gives")


def report_later_task(bench: Workbench, release: Path) -> None:
    keys = bench.scaled(KEYS, least=20_000)
    source, new_sales = _shop(bench, keys), keys * NEW_SALES // KEYS
    versions = [("Now", REPOSITORY, kind) for kind in bench.warehouses] + [("0.2.1", release, bench.warehouses[0])]
    projects = [bench.new_project("later-task", kind, source) for _, _, kind in versions]
    first, rows = [], []
    for project, (label, version, kind) in zip(projects, versions, strict=True):
        say(f"{label}: loading two masters of {keys:,} keys into {kind}")
        _declare(project)
        first.append(_preparing(project, version))
    execute(source, *(f"UPDATE by_{name} SET price = -price WHERE price MOD 100 = 1" for name in MASTERS))
    _sell(source, keys, new_sales, keys, "UTC_TIMESTAMP() + INTERVAL 1 HOUR")
    for project, (label, version, kind), before in zip(projects, versions, first, strict=True):
        later = _preparing(project, version)
        _check(project, source, keys)
        for name in MASTERS:
            times = (f"{spent[name] * 1000:,.0f} ms" for spent in (before, later))
            rows.append((label, kind, name, *times, *Target("at most", 0.1).judge(later[name] / before[name])))
    print_table(
        f"Preparing a master of {keys:,} keys for a fact, after 1% of it changed and {new_sales:,} sales came",
        ("Version", "Warehouse", "Key", "First load", "Later task", "Ratio", "Target"),
        rows,
        "One run each. The text key ignores case. The times include fetching the versions from the warehouse, except"
        " those of 0.2.1, which count only its sorted copy.",
    )
