"""The live loop by binlog under tills, a backfill, random kills and a restart of the source. Every price must hold."""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from harness import BINLOG, Project, execute, machine, own_server
from meshmart.generator import Shop
from meshmart.generator.tills import Tills

ZONE = "Pacific/Auckland"


def start(project: Project, *arguments: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "meshmart", *arguments]
    return subprocess.Popen(command, cwd=project.root, env=project.environment, stderr=(project.root / "log").open("a"))


def disturb(project: Project, source, seconds: float, chance: random.Random) -> int:
    """Kills the loop again and again. Meanwhile the source is killed once, and three days are backfilled."""
    deadline, kills = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        loop = start(project, "live")
        time.sleep(chance.uniform(8, 25))
        if kills == 1:
            source.kill()
            source.start()
            time.sleep(15)
        if kills == 3:
            for backfill in [
                start(project, "run", "--from", day, "--to", day) for day in ("2025-03-01", "2025-02-01", "2025-01-01")
            ]:
                if backfill.wait():
                    sys.exit((project.root / "log").read_text())
        if loop.poll() is not None:
            sys.exit((project.root / "log").read_text())
        loop.kill()
        loop.wait()
        kills += 1
    return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="half with kills, then half of one loop's memory")
    parser.add_argument("--rate", type=int, default=200)
    parser.add_argument("--warehouse", choices=["duckdb", "mariadb"], default="mariadb")
    options = parser.parse_args()
    half = 30 * options.minutes
    with (
        own_server(*BINLOG, "--sync-binlog=1") as source,
        own_server() as other,
        tempfile.TemporaryDirectory() as folder,
    ):
        warehouse = other.new_database() if options.warehouse == "mariadb" else f"duckdb:///{folder}/warehouse.duckdb"
        project = Project(Path(folder), warehouse, source.new_database()).as_metro()
        project.edit("meshmart.yaml", "currency:", "live: {capture: binlog}\ncurrency:")
        Shop(sales=50_000).write(project.source)
        project.run()
        tills = Tills(
            url=project.source, rate=options.rate, timezone=ZONE, keeps_roll=True, price_changes=0.5, new_products=0.05
        )
        (selling := threading.Thread(target=tills.sell, args=[2 * half + 300], daemon=True)).start()
        kills = disturb(project, source, half, random.Random(1))
        loop, memory, deadline = start(project, "live"), [], time.monotonic() + half
        while time.monotonic() < deadline:
            time.sleep(1)
            memory.append(psutil.Process(loop.pid).memory_info().rss / 2**20)
        tills.stop.set()
        selling.join()
        time.sleep(30)
        loop.send_signal(signal.SIGTERM)
        stopped, verified = loop.wait(), project.command("verify")
        charged = dict(
            execute(
                project.source, "SELECT transaction_id, charged FROM till_roll JOIN transactions USING (transaction_id)"
            )
        )
        carried = dict(project.query("SELECT transaction_id, price FROM dw_fact_sales WHERE transaction_id > 50000"))
        versions = project.count("dw_dim_product") - 101
        wrong = {sale for sale, _ in charged.items() ^ carried.items()}
        print(
            machine(),
            f"{options.warehouse}: {len(charged):,} sales, {versions} new versions, {kills} kills",
            sep="\n",
        )
        print(f"verify exits {verified.returncode}, the loop on SIGTERM {stopped}; sales wrong: {len(wrong)}")
        print(
            "The last loop's memory by fifths, MiB:", *(f"{np.median(part):.0f}" for part in np.array_split(memory, 5))
        )
        if wrong or stopped or verified.returncode:
            sys.exit(verified.stdout + (project.root / "log").read_text()[-3000:])


if __name__ == "__main__":
    main()
