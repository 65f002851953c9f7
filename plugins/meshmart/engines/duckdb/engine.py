"""Opens and locks a DuckDB file."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

import duckdb
from filelock import BaseFileLock, FileLock, Timeout

from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.core.statements import sql
from meshmart.core.waiting import Wait, this_process
from meshmart.engines.answers import answer_of
from meshmart.engines.base import PATIENCE_SECONDS, Engine, Warehouse
from meshmart.engines.duckdb.warehouse import DuckDbWarehouse


def _acquired(lock: BaseFileLock, keep_waiting: Callable[[], None]) -> AbstractContextManager[object]:
    while True:
        try:
            return lock.acquire(PATIENCE_SECONDS, poll_interval=0.005)
        except Timeout:
            keep_waiting()


def _named_in(holder: Path) -> str:
    with suppress(OSError):
        if name := holder.read_text(encoding="utf-8"):
            return name
    return "another meshmart process"


class DuckDbEngine(Engine):
    @property
    def path(self) -> Path:
        return Path(self.url.removeprefix("duckdb:///"))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        # Never the database file itself: closing a second handle on it would drop DuckDB's own lock.
        folder = self.path.with_name(self.path.name + ".locks")
        lock, holder, wait = FileLock(folder / name), folder / f"{name}.holder", Wait()
        keep_waiting = partial(self._keep_waiting, wait, name, partial(_named_in, holder))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Whoever waits holds the queue, so that a loop which lets go cannot at once take the lock again.
            with _acquired(FileLock(folder / f"{name}.queue"), keep_waiting):
                _acquired(lock, keep_waiting)
        except OSError as error:
            raise MeshmartError(f"Cannot use the warehouse {self.url}: {error.strerror}.") from None
        try:
            with suppress(OSError):
                holder.write_text(this_process(), encoding="utf-8", errors="replace")
            yield
        finally:
            with suppress(OSError):
                holder.unlink()
            lock.release()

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
            raise kind(f"The warehouse {self.url} answered: ", answer_of(error)) from None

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
