"""The ODS of a zipper or an incremental table: for each read, the rows that differ from the state before it.

A row's `_op` is `upsert`, `delete`, or `unknown` for a key whose row was duplicated or unreadable. A key's state
at a read is its last row stamped up to then. So a read that arrives late, or is replaced or discarded, changes
what the next whole read has to hold for its own state to stay as it was.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from meshmart.core.column_types import Columns
from meshmart.core.statements import TRUE, Sql, Staged, among, any_of, each, matching, no_rows, padded, sql
from meshmart.loads.ods import ods_shape
from meshmart.project.tables import SourceTable
from meshmart.state.ledger import PASSING
from meshmart.state.session import Session
from meshmart.state.tables import ChangesState


class Merge:
    """Works out the ODS rows for one stamp, and for the whole read after it."""

    before: Staged
    """Each key's state before the stamp, once the history is pulled."""

    def __init__(self, session: Session, columns: Columns, stamp: datetime) -> None:
        table = session.step.declaration
        assert isinstance(table, SourceTable)
        self.session, self.stage, self.stamp = session, session.stage, stamp
        self.key, self.columns, self.shape = table.key, columns, ods_shape(session.step, columns)
        self.compared = [name for name in columns if name not in (*table.key, *table.omit)]
        later = session.ledger.reads(session.table, where=sql("stamp >= {stamp}", stamp=stamp))
        self.replaced = next((read for read in later if read.stamp == stamp), None)
        self.following = next((read for read in later if read.stamp != stamp and read.is_whole), None)
        self.is_late = any(read.stamp != stamp for read in later)
        self.changed = self.deleted = self.growth = 0
        self._rewritten = [read for read in (self.replaced, self.following) if read]
        self.is_rewritten = among("_batch", [read.batch_id for read in self._rewritten])
        self._parts: list[Sql] = []
        self._stamps: list[datetime] = []
        self._is_written = False

    @property
    def rows(self) -> Sql:
        """The ODS rows that it has worked out."""
        return Sql(" UNION ALL ".join(self._parts) or no_rows(self.shape.columns))

    def pull_history(self, rows: Sql) -> None:
        """`rows` is the FROM clause of all ODS rows, alias t, of the keys that the read says anything about."""
        query = sql("SELECT {names:t} FROM {rows}", names=self.shape.columns, rows=rows)
        self._history = self.session.warehouse.pull(query, self.shape.columns)
        if self.following:
            until = sql("FROM {history} WHERE _stamp <= {stamp}", history=self._history, stamp=self.following.stamp)
            self._state_of_following = self._state_in(until)
        self.before = self._state_before(self.stamp)

    def last_with(self, column: str) -> Staged:
        """Like `before`, passing over the rows of unreadable keys that have no value in a column."""
        rows = "FROM {history} WHERE NOT {is_rewritten} AND _stamp < {stamp} AND (_op = 'delete' OR {c} IS NOT NULL)"
        return self._state_in(
            sql(rows, history=self._history, is_rewritten=self.is_rewritten, stamp=self.stamp, c=column)
        )

    def _state_before(self, stamp: datetime) -> Staged:
        rows = "FROM (FROM {history} WHERE NOT {is_rewritten} UNION ALL FROM ({merged})) WHERE _stamp < {stamp}"
        return self._state_in(
            sql(rows, history=self._history, is_rewritten=self.is_rewritten, merged=self.rows, stamp=stamp)
        )

    def _state_in(self, rows: Sql) -> Staged:
        """Most keys have only their row of the first read, which comes after no other and need not be grouped."""
        latest = """
            SELECT h.* FROM ({rows}) AS h ANTI JOIN (
                SELECT {key}, MAX(_stamp) AS _stamp FROM ({rows})
                WHERE _stamp > (SELECT MIN(_stamp) FROM ({rows})) GROUP BY {key}
            ) AS l ON {on} AND h._stamp < l._stamp
            WHERE h._op <> 'delete'"""
        return self.stage.create(sql(latest, rows=rows, key=self.key, on=matching(self.key, "h", "l")))

    def missing_from(self, state: Sql, covered: Sql = TRUE) -> Sql:
        """The keys that were there before, within what the read covers, and are not in a state."""
        return sql(
            "SELECT {key:b} FROM (FROM {before} WHERE {covered}) AS b ANTI JOIN ({state}) AS s ON {on}",
            before=self.before,
            key=self.key,
            covered=covered,
            state=state,
            on=matching(self.key, "b", "s"),
        )

    def add(self, batch_id: int, state: Sql, gone: Sql, verbatim: bool = False) -> None:
        """Adds the read: `state` has the columns and `_op`, and `gone` the keys that it deletes."""
        self.changed, self.deleted = self._insert(self.stamp, batch_id, state, gone, verbatim)

    def _insert(self, stamp: datetime, batch_id: int, state: Sql, gone: Sql, verbatim: bool = False) -> tuple[int, int]:
        if self.before.count and not verbatim:
            differing = sql(
                "SELECT {names:s}, s._op FROM ({state}) AS s LEFT JOIN {before} AS b ON {on} WHERE {differs}",
                names=self.columns,
                state=state,
                before=self.before,
                on=matching(self.key, "s", "b"),
                differs=any_of(each("{c:s} IS DISTINCT FROM {c:b}", ["_op", *self.compared])),
            )
            state = self.stage.create(differing).rows
        counts = []
        for rows, given in ((state, [*self.columns, "_op"]), (self.stage.create(gone).rows, self.key)):
            counts.append(self.stage.count(rows))
            if counts[-1]:
                values = padded(self.shape.columns, given, _op="delete", _stamp=stamp, _batch=batch_id)
                self._parts.append(sql("SELECT {values} FROM ({rows})", values=values, rows=rows))
                self._stamps.append(stamp)
        self.growth += sum(counts)
        return counts[0], counts[1]

    def finish(self) -> int:
        """Gives the following read its state back. Returns how many ODS rows are added, changed or removed."""
        if self.following and self.following.stamp:
            own, self.before = self.before, self._state_before(self.following.stamp)
            state = self._state_of_following.rows
            self._insert(self.following.stamp, self.following.batch_id, state, self.missing_from(state))
            self.stage.drop(self.before)
            self.before = own
        if not self._rewritten:
            return self.changed + self.deleted
        names: Sequence[str] = [*self.key, *self.compared, "_stamp", "_op"]
        new = sql("SELECT {names} FROM ({rows})", names=names, rows=self.rows)
        old = self._rewritten_rows(names)
        differing = "SELECT DISTINCT {key}, _stamp FROM (({new} EXCEPT {old}) UNION ALL ({old} EXCEPT {new}))"
        return self.stage.count(sql(differing, key=self.key, new=new, old=old))

    def _rewritten_rows(self, names: Sequence[str]) -> Sql:
        query = "SELECT {names} FROM {history} WHERE {is_rewritten}"
        return sql(query, names=names, history=self._history, is_rewritten=self.is_rewritten)

    def live_keys(self) -> int:
        """How many keys would have a readable row at the read's stamp. The history must be that of all keys."""
        own = sql("FROM ({rows}) WHERE _stamp = {stamp}", rows=self.rows, stamp=self.stamp)
        live = """SELECT b._op FROM {before} AS b ANTI JOIN ({own}) AS o ON {on}
                  UNION ALL SELECT _op FROM ({own})"""
        rows = sql(live, before=self.before, own=own, on=matching(self.key, "b", "o"))
        return self.stage.count(sql("FROM ({rows}) WHERE _op = 'upsert'", rows=rows))

    def is_rewrite(self, rows: int) -> bool:
        """Whether the tables below cannot tell what changed from the rows of this batch alone."""
        return bool(rows and self._rewritten)

    def write_as_whole_table(self) -> None:
        """For a table's first rows, before the batch's transaction. An engine fills a new table faster."""
        self.session.swap_in(self.shape, self.rows, self.session.ledger.state(self.session.table, ChangesState))
        self._is_written = True

    def write(self, state: ChangesState) -> None:
        """Part of the batch's transaction."""
        warehouse, table = self.session.warehouse, self.session.table
        state.last_stamp = max(filter(None, (state.last_stamp, *self._stamps)), default=None)
        if self.following and self.following.note == PASSING:
            # It may hold rows from now on.
            self.session.ledger.save_batch(replace(self.following, note=""))
        key = {name: self.shape.columns[name] for name in self.shape.key}
        if self._rewritten and (stale := self.stage.create(self._rewritten_rows(list(key)))).count:
            warehouse.remove(table, stale, key)
            self.growth -= stale.count
        if self._parts and not self._is_written:
            warehouse.append(table, self.rows, self.shape.columns, self.shape.key)
