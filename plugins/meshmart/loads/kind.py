"""What a load kind decides. The kinds are in `kinds/`, and each is imported when it is first used."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from pkgutil import resolve_name
from typing import ClassVar, Protocol

from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns
from meshmart.core.statements import Sql
from meshmart.engines import Shape
from meshmart.loads.reads import Read
from meshmart.state.ledger import Batch
from meshmart.state.session import Outcome, Session
from meshmart.state.tables import LoadState

LOAD_KINDS = {
    "full": "meshmart.loads.kinds.full:Full",
    "snapshot": "meshmart.loads.kinds.snapshot:Snapshot",
    "incremental": "meshmart.loads.kinds.incremental:Incremental",
    "zipper": "meshmart.loads.kinds.zipper:Zipper",
}


class StagedRead(Protocol):
    """A read that is typed and checked, and not yet stored."""

    def compare(self) -> Outcome:
        """Counts the ODS rows that it would change."""

    def publish(self) -> Outcome: ...


class LoadKind(ABC):
    keeps_history: ClassVar[bool] = True
    """Whether earlier reads count, or only the last."""
    needs_every_read: ClassVar[bool] = False
    """Whether a read that finds the same rows as the one before tells it something."""
    is_stream: ClassVar[bool] = False
    """Whether its rows are events, which are many and seldom change."""

    @abstractmethod
    def shape(self, key: Sequence[str], columns: Columns, cursor: str | None = None) -> Shape:
        """Of its ODS table."""

    @abstractmethod
    def stage(self, session: Session, state: LoadState, read: Read) -> StagedRead | str:
        """The read, or why it is left."""

    @abstractmethod
    def count_of(self, session: Session, state: LoadState, stamp: datetime) -> Sql:
        """A warehouse query that counts the stored rows of the last read, which has this stamp."""

    @abstractmethod
    def stored_until(self, stamp: datetime, clock: Clock) -> Sql:
        """A condition for the stored rows of the reads up to a stamp."""

    @abstractmethod
    def remove_read(self, session: Session, state: LoadState, read: Batch, batch: Batch) -> None:
        """Leaves ODS as if one read had never landed. Part of the transaction of `batch`."""

    @abstractmethod
    def remove_last_reads(self, session: Session, state: LoadState, reads: Sequence[Batch], batch: Batch) -> None:
        """Likewise, for reads that no other follows."""

    def lacking(self, session: Session) -> str:
        """A note on what the run asked for and the table still does not have."""
        return ""


def load_kind(name: str) -> LoadKind:
    kind: LoadKind = resolve_name(LOAD_KINDS[name])()
    return kind
