"""Measures meshmart beside its peers and against its targets. Tables go to standard output, as Markdown."""

import argparse
import compileall
import subprocess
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
from comparison.workbench import DUCKDB, MARIADB, Workbench, say
from harness import machine
from parts.dag import dag
from parts.growth import more_keys, more_sales
from parts.journey import landing, year
from parts.marts import reports
from parts.spark import spark, spark_live, spark_year
from parts.zipper import zipper


def meshjoin(bench: Workbench) -> None:
    sizes = ["--master-rows", str(bench.scaled(3_500_000)), "--stream-rows", str(bench.scaled(4_000_000))]
    subprocess.run([sys.executable, Path(__file__).with_name("meshjoin.py"), *sizes], check=True)


PARTS: dict[str, tuple[Callable[[Workbench], None], str]] = {
    "meshjoin": (meshjoin, "MESHJOIN against lookups and a hash join"),
    "landing": (landing, "1.47M Complete Journey lines from MariaDB, against dlt"),
    "year": (year, "the same from source to marts on MariaDB, against dlt's copy"),
    "zipper": (zipper, "1M keys, 1% changed, against dlt, dbt, SQLMesh and LOAD DATA"),
    "dag": (dag, "METRO's year as one DAG run against one day, on the first warehouse"),
    "keys": (more_keys, "a zipper of 10M keys against 1M"),
    "sales": (more_sales, "15M sales against 1.5M: the first load, and one new day"),
    "reports": (reports, "marts against facts on MariaDB; shares the load of 15M sales with `sales`"),
    "spark-year": (spark_year, "the Complete Journey's year on two Spark workers; needs `make spark`"),
    "spark": (spark, "the driver's memory on Spark, 15M sales against 1.5M; needs `make spark`"),
    "spark-live": (spark_live, "how long a round of the live loop takes on Spark; needs `make spark`"),
}


def parse_options() -> argparse.Namespace:
    parts = "\n".join(f"  {name:12}{summary}" for name, (_, summary) in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"parts:\n{parts}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all but those on Spark")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the data for a trial, as 0.01 does")
    parser.add_argument("--repeats", type=int, default=3, help="of the short runs; 3")
    parser.add_argument("--warehouse", choices=[DUCKDB.lower(), MARIADB.lower()], help="by default both")
    parser.add_argument("--server", metavar="URL", help="a MariaDB to make databases in, in place of starting one")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="a new folder to leave the projects in; --server's databases stay too"
    )
    options = parser.parse_args()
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
    print(f"{machine()}, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory; {libraries}.", flush=True)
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
            cleanup=cleanup,
        )
        chosen = options.parts or [name for name in PARTS if not name.startswith("spark")]
        failed = [name for name in PARTS if name in chosen and not run_part(name, bench)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
