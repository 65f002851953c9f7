"""Lands a read that replaces a copy of the whole source table."""

from meshmart.checks.draft import Draft
from meshmart.core.statements import Sql, matching, sql
from meshmart.loads.batch import LoadBatch
from meshmart.loads.ods import stored_shape
from meshmart.loads.reads import Read
from meshmart.loads.replacement import Replacement
from meshmart.state.ledger import Batch
from meshmart.state.session import Session
from meshmart.state.tables import LoadState

SUPERSEDED = "a later read is there already"


def is_superseded(read: Read, holder: Batch | None) -> bool:
    return bool(holder and holder.stamp and holder.stamp > read.stamp)


class CopyBatch(LoadBatch[LoadState]):
    replacement: Replacement

    def __init__(self, session: Session, state: LoadState, read: Read, scope: str, holder: Batch | None) -> None:
        """`holder` is the read whose copy is there now."""
        super().__init__(session, state, read, scope)
        self.holder, self.is_rerun = holder, holder is not None and holder.stamp == read.stamp

    def diff(self) -> int:
        published = sql("{table} AS t", table=self.session.table)
        self.replacement = Replacement(self.session, self.state.columns, self.state.key, published)
        return self.replacement.compare(self.inspection.good)

    def rows_before(self) -> Sql:
        """What the read is measured against, to see whether the table has shrunk."""
        return self.replacement.old.rows

    def draft(self, name: str) -> Draft:
        return self.replacement.draft(self.batch.batch_id)

    def write(self, rows: int) -> None:
        before, replaced = self.rows_before(), self.holder if self.is_rerun else None
        self.judge(self.stage.count(before), self._vanished(before), replaced, self.draft if rows else None)
        with self.session.warehouse.transaction():
            self.write_rows(rows)
            self.commit(rows, self.holder)

    def write_rows(self, rows: int) -> None:
        self.replacement.write(self.batch.batch_id, stored_shape(self.state).key)
        self.growth = self.replacement.growth

    def _vanished(self, before: Sql) -> int:
        key, typed = self.state.key, self.inspection.typed
        if not key:
            return self.stage.count(before) - typed.count
        query = "FROM ({before}) AS b ANTI JOIN {typed} AS r ON {on}"
        return self.stage.count(sql(query, before=before, typed=typed, on=matching(key, "b", "r")))
