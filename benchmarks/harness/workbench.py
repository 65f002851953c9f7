"""The folder, the server and the options that the parts of one run share."""

import shlex
import sys
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import psutil

from tests.support.mariadb_server import OwnServer, Server, execute, own_server
from tests.support.projects import Project

DUCKDB, MARIADB = "DuckDB", "MariaDB"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def new_server(*options: str) -> AbstractContextManager[OwnServer]:
    """With durable commits, as in production. A part takes one of its own in order to kill it, or for a binlog."""
    # The largest fact table should fit, or the queries on it would be timed against the disk.
    pool = min(8 << 30, psutil.virtual_memory().total // 3)
    return own_server(f"--innodb-buffer-pool-size={pool}", "--innodb-log-file-size=1G", *options)


@dataclass(eq=False)
class Workbench:
    folder: Path
    scale: float
    repeats: int
    warehouses: list[str]
    server_url: str | None
    keeps: bool
    seed: int | None
    plot: Path | None
    cleanup: ExitStack
    _folders: int = field(default=0, init=False)

    def scaled(self, size: int, least: int = 1000) -> int:
        return max(least, round(size * self.scale))

    @cached_property
    def mariadb(self) -> Server:
        if self.server_url:
            found = Server(self.server_url)
            if not self.keeps:
                self.cleanup.callback(found.drop_databases)
        else:
            found = self.cleanup.enter_context(new_server())
        settings = "SELECT VERSION(), @@innodb_buffer_pool_size, @@innodb_flush_log_at_trx_commit"
        ((version, pool, flush),) = execute(found.url, settings)
        commits = "durable commits" if flush == 1 else "commits that are not durable"
        print(f"\nServer: {version}, with a buffer pool of {pool / 2**30:.1f} GiB and {commits}.", flush=True)
        return found

    def new_folder(self, name: str) -> Path:
        self._folders += 1
        (folder := self.folder / f"{self._folders:02}-{name.lower()}").mkdir()
        return folder

    def new_warehouse(self, kind: str, folder: Path) -> str:
        return self.mariadb.new_database() if kind == MARIADB else f"duckdb:///{folder}/warehouse.duckdb"

    def new_project(self, name: str, kind: str, source: str | None = None) -> Project:
        """Its file `env` names the source and the warehouse, for running a command there again."""
        folder = self.new_folder(f"{name}-{kind}")
        project = Project(folder, self.new_warehouse(kind, folder), source)
        variables = {"MESHMART_SOURCE": project.source, "MESHMART_WAREHOUSE": project.warehouse}
        project.write("env", "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))
        return project
