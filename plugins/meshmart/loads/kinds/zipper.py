"""`kind: zipper` keeps each change of a master, from which `builds.history` makes its versions."""

from meshmart.loads.kind import StagedRead
from meshmart.loads.kinds.binlog_changes import BinlogBatch
from meshmart.loads.kinds.changes import ChangesBatch, ChangesKind
from meshmart.loads.reads import Read
from meshmart.state.session import Session
from meshmart.state.tables import LoadState


class Zipper(ChangesKind):
    # It shows that nothing had changed by then.
    needs_every_read = True

    def stage(self, session: Session, state: LoadState, read: Read) -> StagedRead:
        return (_Logged if read.is_log else _Compared)(session, state, read)


class _Logged(BinlogBatch):
    keeps_failing_rows = True


class _Compared(ChangesBatch):
    keeps_failing_rows = True

    def is_rewrite(self, rows: int) -> bool:
        """A late read that is the same as its neighbours still bounds when the next change took effect."""
        return (self.merge.is_late and not self.merge.replaced) or super().is_rewrite(rows)
