"""Opens and locks a DuckDB file."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import duckdb
from filelock import BaseFileLock, FileLock, Timeout

from meshmart.engines.base import PATIENCE_SECONDS, Engine, Warehouse
from meshmart.engines.duckdb.warehouse import DuckDbWarehouse
from meshmart.engines.local_stage import reason_of
from meshmart.errors import MeshmartError, UnreachableError
from meshmart.statements import sql


class DuckDbEngine(Engine):
    @property
    def path(self) -> Path:
        return Path(self.url.removeprefix("duckdb:///"))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        # Never the database file itself: closing a second handle on it would drop DuckDB's own lock.
        folder = self.path.with_name(self.path.name + ".locks")
        lock = FileLock(folder / name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Whoever waits holds the queue, so that a loop which lets go cannot at once take the lock again.
            with self._acquired(FileLock(folder / f"{name}.queue")):
                self._acquired(lock)
        except OSError as error:
            raise MeshmartError(f"Cannot use the warehouse {self.url}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def _acquired(self, lock: BaseFileLock) -> AbstractContextManager[object]:
        try:
            return lock.acquire(PATIENCE_SECONDS, poll_interval=0.005)
        except Timeout:
            self.before_long_wait()
            return lock.acquire(poll_interval=0.005)

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        with self._opened(read_only=False) as warehouse:
            yield warehouse

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        if not self.path.exists():
            raise MeshmartError(f"The warehouse {self.url} does not exist yet. Load it first: meshmart run")
        with self._opened(read_only=True) as warehouse:
            yield warehouse

    @contextmanager
    def _opened(self, read_only: bool) -> Iterator[Warehouse]:
        try:
            with self.lock("warehouse"), self._stage() as stage:
                if not self.path.exists():
                    self._create()
                with stage.attached(self.path, read_only):
                    yield DuckDbWarehouse(stage)
        except duckdb.Error as error:
            kind = UnreachableError if "Could not set lock" in str(error) else MeshmartError
            raise kind(f"The warehouse {self.url} answered: {reason_of(error)}") from None

    def _create(self) -> None:
        """A process killed while DuckDB writes a new file's header would leave a file that cannot be opened."""
        duckdb.connect(str(draft := self._draft())).close()
        draft.rename(self.path)

    def _draft(self) -> Path:
        for suffix in (".new.wal", ".new"):
            (draft := self.path.with_name(self.path.name + suffix)).unlink(missing_ok=True)
        return draft

    def scrub(self, tables: Sequence[str]) -> None:
        """Freed blocks keep their bytes, so the whole file is written anew."""
        with self.writing() as warehouse:
            copy = "CHECKPOINT; ATTACH {draft:value} AS draft; COPY FROM DATABASE meshmart TO draft; DETACH draft"
            warehouse.execute(sql(copy, draft=str(draft := self._draft())))
            shutil.copymode(self.path, draft)
            draft.replace(self.path)
