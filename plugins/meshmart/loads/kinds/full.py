"""`kind: full` keeps the latest copy."""

from collections.abc import Sequence
from datetime import datetime

from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import TRUE, Sql, sql
from meshmart.engines import Shape
from meshmart.loads.kind import LoadKind, StagedRead
from meshmart.loads.kinds.copies import SUPERSEDED, CopyBatch, is_superseded
from meshmart.loads.reads import Read
from meshmart.project.readable import audit_columns
from meshmart.state.ledger import LIVE, Batch
from meshmart.state.session import Session
from meshmart.state.tables import LoadState


class Full(LoadKind):
    keeps_history = False

    def shape(self, key: Sequence[str], columns: Columns, cursor: str | None = None) -> Shape:
        return Shape(columns | audit_columns("full"), key)

    def stage(self, session: Session, state: LoadState, read: Read) -> StagedRead | str:
        holder = session.ledger.last_read(session.table)
        return SUPERSEDED if is_superseded(read, holder) else CopyBatch(session, state, read, LIVE, holder)

    def count_of(self, session: Session, state: LoadState, stamp: datetime) -> Sql:
        return sql("SELECT COUNT(*) FROM {table}", table=session.table)

    def stored_until(self, stamp: datetime, clock: Clock) -> Sql:
        return TRUE

    def remove_read(self, session: Session, state: LoadState, read: Batch, batch: Batch) -> None:
        raise MeshmartError(
            f"{session.table} is a full table and keeps no earlier copy. Correct the source and run again."
        )

    def remove_last_reads(self, session: Session, state: LoadState, reads: Sequence[Batch], batch: Batch) -> None:
        """The copy stays, with its quarantined rows, until the next read."""
