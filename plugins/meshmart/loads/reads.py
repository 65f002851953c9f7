"""One read of a source table, taken into a local file without holding the warehouse's lock."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from meshmart.core.statements import Sql, Staged
from meshmart.loads.drift import Plan
from meshmart.state.session import Session
from meshmart.state.tables import Folder


class Ranges(Protocol):
    """How a read of a large table was cut down to the ranges that differ."""

    @property
    def is_everything(self) -> bool: ...

    @property
    def unchanged_rows(self) -> int:
        """In the ranges that were compared and left out."""

    def covered(self, session: Session) -> Sql:
        """The ranges that were read, as a condition on ODS rows."""

    def without_moved(self, session: Session, gone: Staged) -> Staged:
        """Of keys that left their range, those that are not in another."""

    def save(self, session: Session, covered: Sql, landed: Sql, raw: Sql, stamp: datetime) -> None:
        """Keeps the ranges for the next read. Part of the batch's transaction."""


@dataclass(frozen=True)
class FileFacts:
    size: int
    folder: Folder
    left_out: str
    """The titles and totals, in words. Empty if there are none."""


@dataclass(frozen=True)
class Read:
    path: Path
    """Parquet: text columns under the source's names; from a file, also LINE and PROBLEM."""
    rows: int
    plan: Plan
    stamp: datetime
    origin: str
    is_whole: bool = True
    digest: str | None = None
    ranges: Ranges | None = None
    cursor: str | None = None
    checksum: str | None = None
    is_unchanged: bool = False
    """A poll that found ODS up to date, and so took no rows."""
    is_log: bool = False
    """Changes from the binlog, with `_op` and `_changed_at`."""
    position: str | None = None
    needs_full_read: bool = False
    """Whether the binlog has shown a change that it does not spell out."""
    is_complete: bool = True
    """Whether it has looked for new rows everywhere, so that the table is fresh as of its stamp."""
    has_backlog: bool = False
    read_at: datetime | None = None
    file: FileFacts | None = None

    @property
    def is_everything(self) -> bool:
        """Whether it holds every row. A whole read by ranges leaves out those that are known to be unchanged."""
        return self.ranges.is_everything if self.ranges else self.is_whole
