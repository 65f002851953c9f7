"""Kills the loader, or MariaDB under it, at random, and compares the rows with those of an undisturbed run."""

import argparse
import itertools
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from harness import Project, crashes, machine, server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every-boundary", action="store_true", help="one kill at each write boundary instead")
    parser.add_argument("--engine", choices=["DuckDB", "MariaDB"], help="only this one")
    options = parser.parse_args()
    chance, tally, numbers = random.Random(options.seed), Counter(), itertools.count()
    with server() as mariadb, tempfile.TemporaryDirectory() as folder:
        engines = {"DuckDB": lambda: f"duckdb:///{folder}/{next(numbers)}.duckdb", "MariaDB": mariadb.new_database}
        for engine in [options.engine] if options.engine else engines:
            new_warehouse = engines[engine]
            project = Project(Path(folder) / engine, new_warehouse())
            crashes.prepare(project)
            started = time.perf_counter()
            boundaries = int(crashes.killed_load(project, 0).stdout)
            seconds, undisturbed = time.perf_counter() - started, crashes.stored(project)
            places, kills = iter(range(1, boundaries + 1)), 0
            while kills < (boundaries if options.every_boundary else options.kills // 2):
                project.warehouse = new_warehouse()
                # The runs that recover from a kill are killed too.
                for turn in range(1 if options.every_boundary else min(4, options.kills // 2 - kills)):
                    reach = 2 if turn else 1
                    how = chance.choice(["at a write", "at a write", "at a moment", "of the database"])
                    if options.every_boundary:
                        how, hit = (
                            "at a write",
                            crashes.killed_load(project, next(places)).returncode == -signal.SIGKILL,
                        )
                    elif how == "of the database" and engine == "MariaDB":
                        (timer := threading.Timer(chance.uniform(0.3, 0.7) * seconds / reach, mariadb.kill)).start()
                        hit = crashes.killed_load(project, 0).returncode != 0
                        timer.join()
                        mariadb.start()
                    else:
                        how = how if how == "at a write" else "at a moment"
                        at = (
                            chance.randint(1, boundaries // reach)
                            if how == "at a write"
                            else f"{chance.uniform(0, seconds / reach / 2):.3f}"
                        )
                        hit = crashes.killed_load(project, at).returncode == -signal.SIGKILL
                    kills += hit or options.every_boundary
                    tally[f"{engine}, kills {how}"] += hit
                crashes.load(project)
                tally["warehouses equal" if crashes.stored(project) == undisturbed else "warehouses that DIFFER"] += 1
                mariadb.drop_databases()
    print(machine(), *(f"{what}: {count}" for what, count in sorted(tally.items())), sep="\n")
    raise SystemExit(bool(tally["warehouses that DIFFER"]))


if __name__ == "__main__":
    main()
