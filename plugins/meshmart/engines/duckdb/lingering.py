"""Keeps the file open from one session to the next. Opening and closing it take longer the more tables it has."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from meshmart.engines.duckdb.warehouse import DuckDbWarehouse

LINGER_SECONDS = 0.2
_WATCH_SECONDS = 0.02


class Lingering:
    """Lets go as soon as somebody waits, or no session follows. A thread sees to that while its owner is elsewhere."""

    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        self._is_wanted = is_wanted
        self._in_use, self._ended = threading.Lock(), threading.Event()
        self._held = ExitStack()
        self._warehouse: DuckDbWarehouse | None = None
        self._idle_since = 0.0
        self._failure: Exception | None = None

    @contextmanager
    def watched(self) -> Iterator[None]:
        (watcher := threading.Thread(target=self._watch, name="meshmart-lingering", daemon=True)).start()
        try:
            yield
        finally:
            self._ended.set()
            watcher.join()
            self.let_go()

    @contextmanager
    def session(self, open: Callable[[], AbstractContextManager[DuckDbWarehouse]]) -> Iterator[DuckDbWarehouse]:
        """One that fails lets go."""
        if self._failure or (self._warehouse and self._is_wanted()):
            self.let_go()
        with self._in_use, self._held.pop_all() as held:
            resumed, self._warehouse = self._warehouse, None
            warehouse = DuckDbWarehouse(resumed.stage) if resumed else held.enter_context(open())
            warehouse.is_resumed = resumed is not None
            yield warehouse
            warehouse.stage.clear()
            warehouse.stage.execute("USE meshmart")
            self._held, self._warehouse, self._idle_since = held.pop_all(), warehouse, time.monotonic()

    def let_go(self) -> None:
        with self._in_use:
            self._close()
            failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _close(self) -> None:
        self._warehouse = None
        self._held.close()

    def _watch(self) -> None:
        while not self._ended.wait(_WATCH_SECONDS):
            with self._in_use:
                try:
                    if self._warehouse and (time.monotonic() - self._idle_since > LINGER_SECONDS or self._is_wanted()):
                        self._close()
                except Exception as error:
                    self._failure = error
