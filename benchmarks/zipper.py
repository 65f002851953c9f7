"""How a zipper's storage grows with days, and its daily time on MariaDB with keys, at 1% change a day."""

import statistics
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from harness import Project, execute, machine, server, shops

FIRST_DAY = date(2024, 1, 1)


def run_days(mariadb, folder: Path, keys: int, days: int) -> tuple[Project, list[float]]:
    """Times the steps alone, since a process's start-up would flatter the ratio."""
    project = Project(folder / f"{keys}-{days}", mariadb.new_database(), mariadb.new_database())
    shops.declare_goods(project, columns=shops.GOODS | {"id": "integer"})
    execute(
        project.source,
        "CREATE TABLE goods (id BIGINT PRIMARY KEY, name VARCHAR(40), price DECIMAL(8,2))",
        f"INSERT INTO goods SELECT seq, MD5(seq), seq % 1000 / 10 FROM seq_1_to_{keys}",
    )
    project.run(as_of=FIRST_DAY)
    seconds = []
    for day in range(1, days + 1):
        execute(project.source, f"UPDATE goods SET price = price + 1 WHERE id % 100 = {day}")
        started = time.perf_counter()
        outcome = project.run(as_of=FIRST_DAY + timedelta(day))["ods_goods"]
        seconds.append(time.perf_counter() - started)
        if outcome.rows_out != keys // 100:
            raise SystemExit(f"{outcome.rows_out} rows landed, not {keys // 100}")
    return project, seconds


def main() -> None:
    print(machine())
    with server() as mariadb, tempfile.TemporaryDirectory() as folder:
        project, small = run_days(mariadb, Path(folder), 100_000, 30)
        rows = project.count("ods_goods") + project.count("dw_goods")
        print(f"30 days at 100,000 keys: {rows:,} rows in ODS and DW, {rows / 100_000:.2f} times one copy")
        _, large = run_days(mariadb, Path(folder), 1_000_000, 3)
        one, other = statistics.median(small[:3]), statistics.median(large)
        print(f"One day, median of 3: {one:.2f} s at 100,000 keys, {other:.2f} s at 1,000,000; ratio {other / one:.1f}")


if __name__ == "__main__":
    main()
