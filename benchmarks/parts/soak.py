"""The live loop by binlog under tills, a backfill, random kills and a restart of the source. Every price must hold."""

import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil

from benchmarks.harness.results import print_table
from benchmarks.harness.workbench import Workbench, new_server
from meshmart.generator import Shop
from meshmart.generator.tills import Tills
from tests.support.mariadb_server import BINLOG, OwnServer, execute
from tests.support.projects import Project

ZONE, RATE = "Pacific/Auckland", 200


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


def _soak(bench: Workbench, kind: str, source: OwnServer) -> None:
    """Half of the time goes to kills, and half to watching one loop's memory."""
    half = bench.scaled(300, least=5)
    project = bench.new_project("soak", kind, source.new_database()).as_metro()
    project.edit("meshmart.yaml", "currency:", "live: {capture: binlog}\ncurrency:")
    Shop(sales=50_000).write(project.source)
    project.run()
    tills = Tills(url=project.source, rate=RATE, timezone=ZONE, keeps_roll=True, price_changes=0.5, new_products=0.05)
    (selling := threading.Thread(target=tills.sell, args=[2 * half + 300], daemon=True)).start()
    kills = disturb(project, source, half, random.Random(1 if bench.seed is None else bench.seed))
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
    fifths = ", ".join(f"{np.median(part):.0f}" for part in np.array_split(memory, 5))
    print_table(
        f"The live loop under kills, {kind}",
        ["Sales", "New versions", "Kills", "Sales wrong", "The last loop's memory by fifths, MiB"],
        [[f"{len(charged):,}", versions, kills, len(wrong), fifths]],
        f"`verify` exits with {verified.returncode}, and the loop on SIGTERM with {stopped}.",
    )
    if wrong or stopped or verified.returncode:
        sys.exit(verified.stdout + (project.root / "log").read_text()[-3000:])


def soak(bench: Workbench) -> None:
    for kind in bench.warehouses:
        with new_server(*BINLOG, "--sync-binlog=1") as source:
            _soak(bench, kind, source)
