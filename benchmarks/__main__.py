"""Measures meshmart beside its peers and against its targets. Tables go to standard output, as Markdown."""

import argparse
import compileall
import os
import platform
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import psutil

import meshmart
from benchmarks.harness.workbench import DUCKDB, MARIADB, Workbench, say
from benchmarks.parts.checks import checks
from benchmarks.parts.dag import dag
from benchmarks.parts.files import files
from benchmarks.parts.growth import more_keys, more_sales
from benchmarks.parts.journey import landing, year
from benchmarks.parts.kills import kills, kills_at_writes
from benchmarks.parts.lag import lag, lag_sweep
from benchmarks.parts.lag_rebuild import lag_rebuild
from benchmarks.parts.meshjoin.comparison import meshjoin
from benchmarks.parts.meshjoin.sweep import meshjoin_sweep
from benchmarks.parts.mining import mining, mining_time
from benchmarks.parts.new_day import new_day
from benchmarks.parts.new_order import new_order
from benchmarks.parts.pipeline import pipeline
from benchmarks.parts.plan import plan
from benchmarks.parts.release import release
from benchmarks.parts.reports import reports
from benchmarks.parts.restatements import restatements
from benchmarks.parts.soak import soak
from benchmarks.parts.source_cpu import source_cpu
from benchmarks.parts.spark import spark, spark_day, spark_live, spark_year
from benchmarks.parts.tables import tables
from benchmarks.parts.web_shop import web_shop
from benchmarks.parts.web_shop_lag import web_shop_lag
from benchmarks.parts.zipper import zipper
from benchmarks.parts.zipper_days import zipper_days

Parts = dict[str, tuple[Callable[[Workbench], None], str]]

USUAL: Parts = {
    "meshjoin": (meshjoin, "MESHJOIN against a hash join and release 0.2.1, and its preparing in a later task"),
    "landing": (landing, "1.47M Complete Journey lines from MariaDB, against dlt"),
    "files": (files, "the processor time to read a CSV of 1.5M sales, against release 0.2.1"),
    "year": (year, "the same from source to marts on MariaDB, against dlt's copy"),
    "web-shop": (web_shop, "1.5M lines from MariaDB to marts in DuckDB, and new days, against dlt with dbt"),
    "zipper": (zipper, "1M keys, 1% changed, against dlt, dbt, SQLMesh and LOAD DATA"),
    "dag": (dag, "METRO's year as one DAG run against one day, on the first warehouse"),
    "keys": (more_keys, "a zipper of 10M keys against 1M"),
    "tables": (tables, "a project of 200 tables against 50: the first load, and a run that finds nothing"),
    # Before the other parts that share its loads, so that it has the work which those put off.
    "new-day": (new_day, "a new day on 1.5M sales and on 15M, against release 0.2.1"),
    "sales": (more_sales, "15M sales against 1.5M: the first load, and one new day"),
    "reports": (reports, "marts against facts on MariaDB; shares the load of 15M sales with `sales`"),
}
ON_REQUEST: Parts = {
    "meshjoin-sweep": (meshjoin_sweep, "MESHJOIN by budget and skew, and against lookups in MariaDB"),
    "pipeline": (pipeline, "1M generated sales from MariaDB to the marts, against a row-by-row loader"),
    "release": (release, "the first load of 1.5M sales, against release 0.2.1"),
    "source-cpu": (source_cpu, "the source's processor time for a run that finds nothing new, against release 0.2.1"),
    "new-order": (new_order, "a joined fact's step for one new order, on 15M lines against 1.5M"),
    "plan": (plan, "planning an edit to a mart of 15M sales against building it, and an environment's tables"),
    "restatements": (restatements, "a new day with late corrections on 15M sales, recorded against not recorded"),
    "zipper-days": (zipper_days, "a zipper's storage after 30 days, and a day's time from a MariaDB table"),
    "checks": (checks, "ten expectations on 1M rows, against Great Expectations in SQL"),
    "mining": (mining, "precision and recall on planted anomalies, and the forecast's backtest"),
    "mining-time": (mining_time, "the time of the two mining reports on 1M sales"),
    "lag": (lag, "from a sale's commit to the marts: the live loop against 0.2.1 and DAG runs"),
    "lag-sweep": (lag_sweep, "the live loop's lag with ten times the history, and at up to 16,000 sales a second"),
    "lag-web-shop": (web_shop_lag, "the live loop's lag on the web shop, against METRO's"),
    "kills": (kills, "100 random kills of the loader or of MariaDB, on each warehouse"),
    "kills-writes": (kills_at_writes, "one kill at each write boundary of a load"),
    "soak": (soak, "ten minutes of the live loop under tills, kills and a backfill, on each warehouse"),
    "spark-year": (spark_year, "the Complete Journey's year on two Spark workers; needs `make spark`"),
    # Before `spark`, which shares its load, for the same reason as `new-day`.
    "spark-day": (spark_day, "a new day on Spark, against release 0.2.1; needs `make spark`"),
    "spark": (spark, "the driver's memory on Spark, 15M sales against 1.5M; needs `make spark`"),
    "spark-live": (spark_live, "a round of the live loop on Spark, against release 0.2.1; needs `make spark`"),
    # Last, since its tills change the shared load of 15M sales.
    "lag-rebuild": (lag_rebuild, "the live loop's lag while `rebuild` runs on 15M sales in MariaDB"),
}
PARTS = USUAL | ON_REQUEST


def listed(parts: Parts) -> str:
    return "\n".join(f"  {name:16}{summary}" for name, (_, summary) in parts.items())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"parts that run by default:\n{listed(USUAL)}\n\nparts that run on request:\n{listed(ON_REQUEST)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="any of those below, or `all`")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the data for a trial, as 0.01 does")
    parser.add_argument("--repeats", type=int, default=3, help="of the short runs; 3")
    parser.add_argument("--warehouse", choices=[DUCKDB.lower(), MARIADB.lower()], help="by default both")
    parser.add_argument(
        "--server", metavar="URL", help="a MariaDB to make databases in; a server to kill or to follow is still started"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="a new folder to leave the projects in; --server's databases stay too"
    )
    parser.add_argument("--seed", type=int, help="another one for kills, soak and mining")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="where meshjoin-sweep draws its sweep")
    options = parser.parse_args()
    options.parts = list(PARTS) if "all" in options.parts else options.parts or list(USUAL)
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if options.scale <= 0 or not 1 <= options.repeats < 100:
        parser.error("--scale must be above 0, and --repeats from 1 to 99")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    return options


def run_part(name: str, bench: Workbench) -> bool:
    """A part that fails does not cost the long run its other results."""
    say(f"\nMeasuring {name}")
    started = time.perf_counter()
    try:
        PARTS[name][0](bench)
    except (Exception, SystemExit):
        traceback.print_exc()
        print(f"\n**{name} failed.**", flush=True)
        return False
    say(f"\n{name} took {time.perf_counter() - started:,.0f} s")
    return True


def main() -> None:
    options = parse_options()
    # The peers' bytecode is compiled when they are installed; a checkout's may be stale.
    compileall.compile_dir(Path(meshmart.__file__).parent, quiet=1)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("meshmart", "duckdb", "pyarrow", "apache-airflow"))
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    print(f"{machine}, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory; {libraries}.", flush=True)
    if options.scale != 1:
        print(f"\nA trial at {options.scale:g} of the size. The targets are for the full size.", flush=True)
    with ExitStack() as cleanup:
        folder = options.keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        folder.mkdir(parents=True, exist_ok=True)
        bench = Workbench(
            folder=folder.resolve(),
            scale=options.scale,
            repeats=options.repeats,
            warehouses=[kind for kind in (DUCKDB, MARIADB) if options.warehouse in (None, kind.lower())],
            server_url=options.server,
            keeps=bool(options.keep),
            seed=options.seed,
            plot=options.plot,
            cleanup=cleanup,
        )
        failed = [name for name in PARTS if name in options.parts and not run_part(name, bench)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
