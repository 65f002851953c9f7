"""What the kinds that keep changes by key have in common, and how a query's or a file's rows become changes."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from meshmart.checks.gate import Result
from meshmart.checks.quarantine import key_text
from meshmart.core.business_time import Clock
from meshmart.core.column_types import Columns
from meshmart.core.statements import FALSE, TRUE, Sql, Staged, among, any_of, matching, padded, sql
from meshmart.engines import Shape
from meshmart.loads.batch import LoadBatch
from meshmart.loads.drafts import draft_of_changes
from meshmart.loads.inspection import named_in_broken_lines
from meshmart.loads.kind import LoadKind
from meshmart.loads.kinds import rolling
from meshmart.loads.kinds.merge import Merge
from meshmart.loads.kinds.shard_rows import unless_kept, without_kept
from meshmart.loads.reads import Read
from meshmart.project.readable import CHANGE_COLUMNS
from meshmart.state.ledger import LIVE, Batch
from meshmart.state.session import Session
from meshmart.state.tables import ChangesState, LoadState

_LIVE_KEYS = """
    SELECT COUNT(*) FROM (
        SELECT 1 AS one FROM {table} GROUP BY {key} HAVING MAX(CASE WHEN _op = 'upsert' THEN _stamp END) = MAX(_stamp)
    ) AS live"""


class ChangesKind(LoadKind):
    def shape(self, key: Sequence[str], columns: Columns, cursor: str | None = None) -> Shape:
        by_cursor = [[cursor]] if cursor and cursor != key[0] else []
        return Shape(columns | CHANGE_COLUMNS, [*key, "_stamp"], [["_batch"], *by_cursor], is_log=True)

    def count_of(self, session: Session, state: LoadState, stamp: datetime) -> Sql:
        # With one read there is nothing that could supersede a row.
        has_others = session.ledger.last_read(session.table, sql("stamp <> {stamp}", stamp=stamp))
        query = _LIVE_KEYS if has_others else "SELECT COUNT(*) FROM {table} WHERE _op = 'upsert'"
        return sql(query, table=session.table, key=state.key)

    def stored_until(self, stamp: datetime, clock: Clock) -> Sql:
        return sql("_stamp <= {stamp}", stamp=stamp)

    def remove_read(self, session: Session, state: LoadState, read: Batch, batch: Batch) -> None:
        assert read.stamp and isinstance(state, ChangesState)
        merge = Merge(session, state.columns, read.stamp)
        merge.pull_history(sql("{table} AS t", table=session.table))
        batch.rows_out = merge.finish()
        merge.write(state)
        session.ledger.delete("meta_range", session.table)
        state.restart()
        state.last_rewrite = batch.batch_id

    def remove_last_reads(self, session: Session, state: LoadState, reads: Sequence[Batch], batch: Batch) -> None:
        assert isinstance(state, ChangesState)
        ledger, table, numbers = session.ledger, session.table, [read.batch_id for read in reads]
        session.warehouse.execute(sql("DELETE FROM {table} WHERE {of}", table=table, of=among("_batch", numbers)))
        ledger.delete("meta_quarantine", table, among("batch_id", numbers))
        last = ledger.last_read(table, sql("NOT {removed}", removed=among("batch_id", numbers)))
        state.last_stamp = last.stamp if last else None


class ChangesBatch(LoadBatch[ChangesState]):
    def __init__(self, session: Session, state: LoadState, read: Read) -> None:
        super().__init__(session, state.as_type(ChangesState), read, read.origin)

    def note_empty_source(self) -> None:
        if self.read.origin == LIVE:
            self.state.watermark = self.state.watermark.after_complete_read(self.read.stamp)
            with self.session.warehouse.transaction():
                self.session.ledger.save_state(self.session.table, self.state)

    def diff(self) -> int:
        session, stage, read, key = self.session, self.stage, self.read, self.state.key
        merge = self.merge = Merge(session, self.state.columns, read.stamp)
        self._in_ranges = read.ranges.covered(session) if read.ranges else FALSE
        covered = TRUE if read.is_everything else rolling.covered(session, self.inspection.good) or self._in_ranges
        unknown = stage.create(sql("SELECT DISTINCT {key} FROM ({rows})", key=key, rows=self.inspection.unknown_rows))
        present = sql(
            "SELECT {names}, 'upsert' AS _op FROM ({good}) UNION ALL SELECT {keys}, 'unknown' FROM {unknown}",
            names=self.state.columns,
            keys=padded(self.state.columns, key),
            good=self.inspection.good,
            unknown=unknown,
        )
        if read.is_everything or (merge.following and not read.ranges):
            merge.pull_history(sql("{table} AS t", table=session.table))
        else:
            keys, on = self._shared_keys(present, covered), matching(key, "t", "k")
            merge.pull_history(sql("{keys} AS k JOIN {table} AS t ON {on}", keys=keys, table=session.table, on=on))
        self._rows_before = stage.count(sql("FROM {before} WHERE {covered}", before=merge.before, covered=covered))
        gone = stage.create(merge.missing_from(present, covered))
        if gone.count:
            unreadable = named_in_broken_lines(self.inspection.broken_lines, gone.rows, key)
            if stage.insert(unknown, unreadable).count > unknown.count:
                gone = stage.create(sql("FROM {gone} ANTI JOIN {bad} USING ({key})", gone=gone, bad=unknown, key=key))
            gone, kept = without_kept(session, read, merge, gone)
            if self.batch.rows_good is not None:
                self.batch.rows_good += kept
            if read.ranges and not read.is_everything:
                gone = read.ranges.without_moved(session, gone)
        self.gone = gone
        # A day's file of changes has to hold all that it said, whichever days are loaded before it later.
        merge.add(self.batch.batch_id, present, gone.rows, verbatim=not read.is_whole and read.origin != LIVE)
        return merge.finish()

    def _shared_keys(self, present: Sql, covered: Sql) -> Staged:
        """The keys that a partial read says anything about: those it has, and those it would have had."""
        warehouse, key = self.session.warehouse, {name: self.state.columns[name] for name in self.state.key}
        was_replaced = sql("_stamp = {stamp}", stamp=self.read.stamp) if self.merge.replaced else FALSE
        query, where = "SELECT {key} FROM {table} WHERE {where}", any_of([covered, was_replaced])
        stored = warehouse.pull(sql(query, key=key, table=self.session.table, where=where), key)
        both = sql("FROM {stored} UNION SELECT {key} FROM ({present})", stored=stored, key=key, present=present)
        return warehouse.share(self.stage.create(both), key)

    def good_rows(self) -> int | None:
        """What bad rows are measured against, if not the whole read."""
        return None

    def written(self) -> Sql:
        return self.merge.rows

    def is_rewrite(self, rows: int) -> bool:
        return self.merge.is_rewrite(rows)

    def write(self, rows: int) -> None:
        session, state, read, merge = self.session, self.state, self.read, self.merge
        if (good := self.batch.rows_good) is not None:
            self.gate.results.append(Result.equal("holds each good row of the read", merge.live_keys(), good))
        draft_of = partial(draft_of_changes, session, state, added=merge.rows, removed=merge.is_rewritten)
        before = self._rows_before + (read.ranges.unchanged_rows if read.ranges else 0)
        self.judge(before, merge.deleted, merge.replaced, draft_of if rows else None, self.good_rows())
        if rows and not state.last_batch:
            merge.write_as_whole_table()
        with session.warehouse.transaction():
            merge.write(state)
            self.growth = merge.growth
            if self.is_rewrite(rows):
                state.last_rewrite = state.last_batch = self.batch.batch_id
            if read.ranges:
                read.ranges.save(session, self._in_ranges, merge.rows, self.inspection.logged, read.stamp)
            elif rows:
                # The ranges' checksums stand for rows that this read may have changed.
                session.ledger.delete("meta_range", session.table)
            covered = self.covered if read.is_everything or read.origin != LIVE else self._rows_seen()
            self.commit(rows, merge.replaced, unless_kept(session, read, covered))

    def _rows_seen(self) -> Sql:
        """The quarantined rows that a partial read has seen again, or seen to be gone."""
        keys = "SELECT {text} AS seen FROM {typed} UNION SELECT {text} FROM {gone}"
        seen = self.stage.create(sql(keys, text=key_text(self.state.key), typed=self.inspection.typed, gone=self.gone))
        query = (
            "scope = {live:value} AND (row_key IS NULL OR row_key IN (SELECT seen FROM {seen} WHERE seen IS NOT NULL))"
        )
        return sql(query, live=LIVE, seen=seen)
