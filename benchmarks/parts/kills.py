"""Kills the loader, or MariaDB under it, at random, and compares the rows with those of an undisturbed run."""

import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness.results import print_table
from benchmarks.harness.workbench import MARIADB, Workbench, new_server
from tests.support import crashes
from tests.support.mariadb_server import OwnServer
from tests.support.projects import Project

KILLS = 100
EQUAL, DIFFERENT = "warehouses equal", "warehouses that DIFFER"


class Victim:
    """A project whose loads are killed, with what an undisturbed load takes and gives."""

    def __init__(self, bench: Workbench, kind: str, server: OwnServer) -> None:
        self.bench, self.kind, self.server, self.tally = bench, kind, server, Counter()
        self.project = Project(bench.new_folder(f"kills-{kind}"), self._new_warehouse())
        crashes.prepare(self.project)
        started = time.perf_counter()
        self.boundaries = int(crashes.killed_load(self.project, 0).stdout)
        self.seconds, self.undisturbed = time.perf_counter() - started, crashes.stored(self.project)

    def _new_warehouse(self) -> str:
        if self.kind == MARIADB:
            return self.server.new_database()
        return self.bench.new_warehouse(self.kind, self.bench.new_folder("kills-warehouse"))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """The kills within hit a new warehouse, which is then loaded to the end and compared."""
        self.project.warehouse = self._new_warehouse()
        yield
        crashes.load(self.project)
        self.tally[EQUAL if crashes.stored(self.project) == self.undisturbed else DIFFERENT] += 1
        self.server.drop_databases()

    def kill_loader(self, at: int | float) -> bool:
        """At a write boundary, or after so many seconds. A load may end first."""
        is_write = isinstance(at, int)
        hit = crashes.killed_load(self.project, at if is_write else f"{at:.3f}").returncode == -signal.SIGKILL
        self.tally["kills at a write" if is_write else "kills at a moment"] += hit
        return hit

    def kill_database(self, after_seconds: float) -> bool:
        (timer := threading.Timer(after_seconds, self.server.kill)).start()
        hit = crashes.killed_load(self.project, 0).returncode != 0
        timer.join()
        self.server.start()
        self.tally["kills of the database"] += hit
        return hit

    def kill_at_random(self, chance: random.Random, reach: int) -> bool:
        how = chance.choice(["at a write", "at a write", "at a moment", "of the database"])
        if how == "at a write":
            return self.kill_loader(chance.randint(1, self.boundaries // reach))
        if how == "of the database" and self.kind == MARIADB:
            return self.kill_database(chance.uniform(0.3, 0.7) * self.seconds / reach)
        return self.kill_loader(chance.uniform(0, self.seconds / reach / 2))

    def report(self) -> None:
        print_table(f"Killed loads, {self.kind}", ["What", "Count"], sorted(self.tally.items()))
        if self.tally[DIFFERENT]:
            raise SystemExit("A warehouse differs from the undisturbed one.")


def kills(bench: Workbench) -> None:
    chance = random.Random(1 if bench.seed is None else bench.seed)
    with new_server() as server:
        for kind in bench.warehouses:
            victim, left = Victim(bench, kind, server), bench.scaled(KILLS, least=1)
            while left:
                with victim.trial():
                    # The runs that recover from a kill are killed too.
                    for turn in range(min(4, left)):
                        left -= victim.kill_at_random(chance, reach=2 if turn else 1)
            victim.report()


def kills_at_writes(bench: Workbench) -> None:
    with new_server() as server:
        for kind in bench.warehouses:
            victim = Victim(bench, kind, server)
            for boundary in range(1, victim.boundaries + 1)[: bench.scaled(victim.boundaries, least=1)]:
                with victim.trial():
                    victim.kill_loader(boundary)
            victim.report()
