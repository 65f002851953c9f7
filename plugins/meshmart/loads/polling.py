"""What polls of a database keep from one to the next. Any of it may be lost, at no cost but time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseTable
    from meshmart.sources.mysql.binlog import Capture, Position

Heads = dict[tuple[Any, ...], int]
"""For each series of a key such as (store, no), its highest number."""

_SEARCH_SHARE = 0.04


@dataclass
class Search:
    """The look for a table's new rows. One through all of a large table gets only a small share of the time."""

    heads: Heads = field(default_factory=dict)
    growing: set[str | None] = field(default_factory=set)
    """The lower ends of the ranges in which rows have lately turned up."""
    rows: int = 0
    """Of a table without ranges, when it was last checksummed."""
    seconds: float = 0.0
    """Spent on such looks so far."""
    _not_before: float = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._not_before

    def hurry(self) -> None:
        self._not_before = 0.0

    def rest(self, times: float) -> None:
        """After a look whose findings cost so many times the look itself."""
        now = time.monotonic()
        self._not_before = now + (self._not_before - now) * times

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds += (took := time.monotonic() - started)
        self._not_before = started + took / _SEARCH_SHARE


@dataclass
class LogRound:
    """The binlog up to one position. Tables that stand at the same place share one reading of it."""

    until: "Position"
    taken_at: datetime
    tables: dict[str, "DatabaseTable"]
    captures: dict["Position", "Capture"] = field(default_factory=dict)


@dataclass
class Polling:
    is_full: bool = True
    """Whether this round of polls also makes the costly checks, as few do."""
    searches: dict[str, Search] = field(default_factory=dict)
    log_round: LogRound | None = None

    def begin_round(self, is_full: bool) -> None:
        self.is_full, self.log_round = is_full, None

    def search(self, table: str) -> Search:
        return self.searches.setdefault(table, Search())
