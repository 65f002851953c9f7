"""Lands changes from a binlog. Each is kept, in order, with the time at which it was made."""

from functools import partial

from meshmart.checks.quarantine import key_text
from meshmart.core.statements import Sql, padded, sql
from meshmart.loads.batch import LoadBatch
from meshmart.loads.drafts import draft_of_changes
from meshmart.loads.inspection import source_clock
from meshmart.loads.kinds.shard_rows import refuse_key_in_two_shards
from meshmart.loads.ods import last_good_rows, stored_shape
from meshmart.loads.reads import Read
from meshmart.loads.values import parsed
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session
from meshmart.state.tables import ChangesState, LoadState

# A key's last change has the read's stamp, and each earlier one a microsecond less.
_CHANGES = """
    WITH changes AS (
        SELECT _row, {names}, 'upsert' AS _op FROM ({good})
        UNION ALL SELECT _row, {keys}, 'unknown' FROM ({unknown})
        UNION ALL SELECT _row, {keys}, 'delete'
        FROM (SELECT _row, {typed_key} FROM ({raw}) AS r WHERE _op = 'delete') WHERE {usable}
    )
    SELECT {names:c}, c._op, r._changed_at, {batch} AS _batch,
           make_timestamp(epoch_us({stamp}) + 1 - row_number() OVER (PARTITION BY {key:c} ORDER BY c._row DESC))
               AS _stamp
    FROM changes AS c JOIN ({raw}) AS r ON r._row = c._row"""


class BinlogBatch(LoadBatch[ChangesState]):
    def __init__(self, session: Session, state: LoadState, read: Read) -> None:
        super().__init__(session, state.as_type(ChangesState), read, LIVE)

    def diff(self) -> int:
        refuse_key_in_two_shards(self.session, self.read, self.inspection.logged)
        columns, key, clock = self.state.columns, self.state.key, source_clock(self.session)
        changes = sql(
            _CHANGES,
            names=columns,
            good=self.inspection.good,
            unknown=self.inspection.unknown_rows,
            key=key,
            keys=padded(columns, key),
            typed_key=[sql("{value} AS {c}", value=parsed(sql("{c:r}", c=c), columns[c], clock), c=c) for c in key],
            usable=self.inspection.has_usable_key,
            raw=self.inspection.logged,
            batch=self.batch.batch_id,
            stamp=self.read.stamp,
        )
        self._changes = self.stage.create(changes)
        return self._changes.count

    def written(self) -> Sql:
        return self._changes.rows

    def write(self, rows: int) -> None:
        session, state, changes, shape = self.session, self.state, self._changes, stored_shape(self.state)
        good = self.stage.count(sql("FROM {changes} WHERE _op = 'upsert'", changes=changes))
        self.judge(*self._shrinkage(), None, partial(draft_of_changes, session, state, added=changes.rows), good)
        seen = self.stage.create(
            sql("SELECT DISTINCT {text} AS seen FROM {rows}", text=key_text(state.key), rows=changes)
        )
        covered = sql("scope = {live:value} AND row_key IN (SELECT seen FROM {seen})", live=LIVE, seen=seen)
        with session.warehouse.transaction():
            session.warehouse.append(session.table, changes.rows, shape.columns, shape.key)
            state.last_stamp = max(self.read.stamp, state.last_stamp or self.read.stamp)
            self.growth = changes.count
            self.commit(rows, None, covered)

    def _shrinkage(self) -> tuple[int, int]:
        """The rows before the batch and those that it deletes. A table that is far larger than that is not counted."""
        table, warehouse, state = self.session.table, self.session.warehouse, self.state
        deleted = "SELECT {key} FROM {changes} WHERE _op = 'delete' AND _stamp = {stamp}"
        gone = self.stage.create(sql(deleted, key=state.key, changes=self._changes, stamp=self.read.stamp))
        counted = "SELECT COUNT(*) FROM ({rows} LIMIT {enough}) AS counted"
        enough, any_rows = 100 * gone.count, sql("SELECT 1 AS one FROM {table}", table=table)
        if not gone.count or warehouse.value(sql(counted, rows=any_rows, enough=enough)) == enough:
            return enough, gone.count
        warehouse.share(gone, {name: state.columns[name] for name in state.key})
        live, lost = (last_good_rows(table, state, keys=keys) for keys in (None, gone))
        before, vanished = (warehouse.value(sql(counted, rows=rows, enough=enough)) for rows in (live, lost))
        return before, vanished
