"""Opens and locks a DuckDB file."""

import logging
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import duckdb
from filelock import BaseFileLock, FileLock, Timeout

from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.core.scratch import scratch_folder
from meshmart.core.statements import sql
from meshmart.core.waiting import Wait, this_process
from meshmart.engines.answers import answer_of
from meshmart.engines.base import PATIENCE_SECONDS, Engine, Warehouse
from meshmart.engines.duckdb.files import leave_to_readers, new_draft
from meshmart.engines.duckdb.lingering import Lingering
from meshmart.engines.duckdb.warehouse import DuckDbWarehouse

log = logging.getLogger(__name__)

_TRIES_BEFORE_COPY = 20
_MOST_COPIES = 3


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
    _lingering: Lingering | None = None

    @property
    def file(self) -> Path:
        return Path(self.url.removeprefix("duckdb:///"))

    @property
    def _locks(self) -> Path:
        # Never the database file itself: closing a second handle on it would drop DuckDB's own lock.
        return self.file.with_name(self.file.name + ".locks")

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        folder = self._locks
        lock, holder, wait = FileLock(folder / name, thread_local=False), folder / f"{name}.holder", Wait()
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

    def _is_wanted(self) -> bool:
        try:
            with FileLock(self._locks / "warehouse.queue").acquire(blocking=False):
                return False
        except OSError:
            return True

    @contextmanager
    def back_to_back(self) -> Iterator[None]:
        if self._lingering:
            yield
            return
        self._lingering = Lingering(self._is_wanted)
        try:
            with self.kept_open(), self.answering(), self._lingering.watched():
                yield
        finally:
            self._lingering = None

    def _let_go(self) -> None:
        if self._lingering:
            with self.answering():
                self._lingering.let_go()

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        opened = partial(self._opened, read_only=False)
        with self.answering(), self._lingering.session(opened) if self._lingering else opened() as warehouse:
            yield warehouse

    @contextmanager
    def reading(self) -> Iterator[Warehouse]:
        if not self.file.exists():
            raise MeshmartError(f"The warehouse {self.url} does not exist yet. Load it first: meshmart run")
        self._let_go()
        with self._opened(read_only=True) as warehouse:
            yield warehouse

    @contextmanager
    def snapshot(self) -> Iterator[Warehouse]:
        """Of a copy, since whoever has the file open keeps writers out."""
        with self.kept_open(), scratch_folder() as folder, self.answering():
            copy, wal = folder / "snapshot.duckdb", self.file.with_name(f"{self.file.name}.wal")
            with self.reading():
                try:
                    if wal.exists():
                        shutil.copyfile(wal, f"{copy}.wal")
                    shutil.copyfile(self.file, copy)
                except OSError as error:
                    raise MeshmartError(
                        f"Cannot copy the warehouse {self.url} into {folder.parent}: {error.strerror}. "
                        "Set TMPDIR to a folder with room for it."
                    ) from None
            with self._stage() as stage, stage.attached(copy, read_only=True):
                # An open file needs no name, and without one it goes with the process, even a killed one.
                copy.unlink()
                yield DuckDbWarehouse(stage)

    @contextmanager
    def _opened(self, read_only: bool) -> Iterator[DuckDbWarehouse]:
        with self.answering(), self.lock("warehouse"), self._stage() as stage, ExitStack() as session:
            if not self.file.exists():
                # A process killed while DuckDB writes a new file's header would leave one that cannot be opened.
                new_draft(self.file).rename(self.file)
            self._past_other_programs(lambda: session.enter_context(stage.attached(self.file, read_only)))
            yield DuckDbWarehouse(stage)

    @contextmanager
    def answering(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise MeshmartError.answer(f"warehouse {self.url}", answer_of(error)) from None

    def _past_other_programs(self, attach: Callable[[], None]) -> None:
        """Waits for a tool's short query. A notebook's connection may stay for days, so it is left the old file."""
        for attempt in count(1):
            try:
                return attach()
            except duckdb.IOException as error:
                if "Could not set lock" not in str(error):
                    raise
                holder = match[0] if (match := re.search(r"\S+ \(PID \d+\)", str(error))) else "another program"
            if attempt % _TRIES_BEFORE_COPY:
                time.sleep(PATIENCE_SECONDS / _TRIES_BEFORE_COPY)
            elif attempt > _TRIES_BEFORE_COPY * _MOST_COPIES or not self._left_to(holder):
                raise UnreachableError(
                    f"The warehouse {self.url} is held by {holder}. Close its connection. A tool should connect with "
                    "read_only=True, or read the Parquet files that `parquet: true` in meshmart.yaml publishes."
                )

    def _left_to(self, holder: str) -> bool:
        try:
            if is_left := leave_to_readers(self.file):
                log.warning("%s is reading the warehouse. It sees no later load until it connects again.", holder)
        except OSError as error:
            raise UnreachableError(
                f"The warehouse {self.url} is being read by {holder}, and no copy could take its place: "
                f"{error.strerror}. Close that connection."
            ) from None
        return is_left

    def scrub(self, tables: Sequence[str]) -> None:
        """Freed blocks keep their bytes, so the whole file is written anew."""
        self._let_go()
        with self._opened(read_only=False) as warehouse:
            copy = "CHECKPOINT; ATTACH {draft:value} AS draft; COPY FROM DATABASE meshmart TO draft; DETACH draft"
            warehouse.execute(sql(copy, draft=str(draft := new_draft(self.file))))
            shutil.copymode(self.file, draft)
            draft.replace(self.file)
