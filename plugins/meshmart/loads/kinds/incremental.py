"""`kind: incremental` keeps each change of a table of events."""

from meshmart.core.statements import Sql, sql
from meshmart.loads.batch import LoadBatch
from meshmart.loads.kind import StagedRead
from meshmart.loads.kinds import rolling
from meshmart.loads.kinds.binlog_changes import BinlogBatch
from meshmart.loads.kinds.changes import ChangesBatch, ChangesKind
from meshmart.loads.purged import unless_purged
from meshmart.loads.reads import Read
from meshmart.state.session import Session
from meshmart.state.tables import ChangesState, LoadState


class Incremental(ChangesKind):
    is_stream = True

    def stage(self, session: Session, state: LoadState, read: Read) -> StagedRead:
        return (_Logged if read.is_log else _Compared)(session, state, read)


class _Events(LoadBatch[ChangesState]):
    def released(self, covered: Sql) -> Sql:
        return unless_purged(self.session, self.read, self.inspection.typed, covered)


class _Logged(_Events, BinlogBatch):
    pass


class _Compared(_Events, ChangesBatch):
    def good_rows(self) -> int:
        new = "FROM ({rows}) WHERE _op = 'upsert' AND _stamp = {stamp}"
        return self.stage.count(sql(new, rows=self.merge.rows, stamp=self.read.stamp))

    def write(self, rows: int) -> None:
        if self.read.file and self.read.is_everything and self.gone.count > 1:
            rolling.ask_if_rolling(self.session, self.gate, self.merge.before, self.gone, self.inspection.good)
        super().write(rows)

    def shrink_advice(self) -> str:
        advice = f". If each export holds only new rows, declare `exports: changes` in {self.session.step.file}"
        return advice if self.read.digest else ""
