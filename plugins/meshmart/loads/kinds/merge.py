"""The ODS of a zipper or an incremental table: for each read, the rows that differ from the state before it.

A row's `_op` is `upsert`, `delete`, or `unknown` for a key whose row was duplicated or unreadable. A key's state
at a read is its last row stamped up to then. So a read that arrives late, or is replaced or discarded, changes
what the next whole read has to hold for its own state to stay as it was.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from meshmart.core.column_types import Columns
from meshmart.core.statements import TRUE, Sql, among, any_of, each, matching, no_rows, padded, sql
from meshmart.loads.ods import ods_shape
from meshmart.project.tables import SourceTable
from meshmart.runtime.run import Session
from meshmart.state.ledger import PASSING, TableState


class Splice:
    """Works out the ODS rows for one stamp, and for the whole read after it."""

    def __init__(self, session: Session, columns: Columns, stamp: datetime) -> None:
        table = session.step.declaration
        assert isinstance(table, SourceTable)
        self.session, self.stage, self.stamp = session, session.stage, stamp
        self.key, self.columns, self.shape = table.key, columns, ods_shape(session.step, columns)
        self.compared = [name for name in columns if name not in (*table.key, *table.omit)]
        later = session.ledger.reads(session.table, where=sql("stamp >= {stamp}", stamp=stamp))
        self.replaced = next((read for read in later if read.stamp == stamp), None)
        self.following = next((read for read in later if read.stamp != stamp and read.is_whole), None)
        self._is_late = any(read.stamp != stamp for read in later)
        self.changed = self.deleted = self._keys_before = 0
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
        self.session.warehouse.pull("stage_history", query, self.shape.columns)
        if self.following:
            until = sql("FROM stage_history WHERE _stamp <= {stamp}", stamp=self.following.stamp)
            self._keep_state("stage_following", until)
        self._keep_state_before(self.stamp)

    def _keep_state_before(self, stamp: datetime) -> None:
        rows = (
            """FROM (FROM stage_history WHERE NOT {is_rewritten} UNION ALL FROM ({spliced})) WHERE _stamp < {stamp}"""
        )
        before = sql(rows, is_rewritten=self.is_rewritten, spliced=self.rows, stamp=stamp)
        self._keys_before = self._keep_state("stage_before", before)

    def _keep_state(self, name: str, rows: Sql) -> int:
        """Most keys have only their row of the first read, which comes after no other and need not be grouped."""
        latest = """
            SELECT h.* FROM ({rows}) AS h ANTI JOIN (
                SELECT {key}, MAX(_stamp) AS _stamp FROM ({rows})
                WHERE _stamp > (SELECT MIN(_stamp) FROM ({rows})) GROUP BY {key}
            ) AS l ON {on} AND h._stamp < l._stamp
            WHERE h._op <> 'delete'"""
        return self.stage.create(name, sql(latest, rows=rows, key=self.key, on=matching(self.key, "h", "l")))

    def missing_from(self, state: Sql, covered: Sql = TRUE) -> Sql:
        """The keys that were there before, within what the read covers, and are not in a state."""
        return sql(
            "SELECT {key:b} FROM (FROM stage_before WHERE {covered}) AS b ANTI JOIN ({state}) AS s ON {on}",
            key=self.key,
            covered=covered,
            state=state,
            on=matching(self.key, "b", "s"),
        )

    def add(self, batch_id: int, state: Sql, gone: Sql, verbatim: bool = False) -> None:
        """Adds the read: `state` has the columns and `_op`, and `gone` the keys that it deletes."""
        self.changed, self.deleted = self._insert(self.stamp, batch_id, state, gone, verbatim)

    def _insert(self, stamp: datetime, batch_id: int, state: Sql, gone: Sql, verbatim: bool = False) -> tuple[int, int]:
        def keep(name: str, rows: Sql) -> Sql:
            self.stage.create(name := f"{name}_{batch_id}", rows)
            return sql("FROM {name}", name=name)

        if self._keys_before and not verbatim:
            differing = (
                "SELECT {names:s}, s._op FROM ({state}) AS s LEFT JOIN stage_before AS b ON {on} WHERE {differs}"
            )
            differs = any_of(each("{c:s} IS DISTINCT FROM {c:b}", ["_op", *self.compared]))
            on = matching(self.key, "s", "b")
            state = keep("stage_changed", sql(differing, names=self.columns, state=state, on=on, differs=differs))
        counts = []
        for rows, given in ((state, [*self.columns, "_op"]), (keep("stage_deleted", gone), self.key)):
            counts.append(self.stage.count(rows))
            if counts[-1]:
                values = padded(self.shape.columns, given, _op="delete", _stamp=stamp, _batch=batch_id)
                self._parts.append(sql("SELECT {values} FROM ({rows})", values=values, rows=rows))
                self._stamps.append(stamp)
        return counts[0], counts[1]

    def finish(self) -> int:
        """Gives the following read its state back. Returns how many ODS rows are added, changed or removed."""
        if self.following and self.following.stamp:
            self._keep_state_before(self.following.stamp)
            state = sql("FROM stage_following")
            self._insert(self.following.stamp, self.following.batch_id, state, self.missing_from(state))
        if not self._rewritten:
            return self.changed + self.deleted
        names: Sequence[str] = [*self.key, *self.compared, "_stamp", "_op"]
        new = sql("SELECT {names} FROM ({rows})", names=names, rows=self.rows)
        old = sql("SELECT {names} FROM stage_history WHERE {is_rewritten}", names=names, is_rewritten=self.is_rewritten)
        differing = "SELECT DISTINCT {key}, _stamp FROM (({new} EXCEPT {old}) UNION ALL ({old} EXCEPT {new}))"
        return self.stage.count(sql(differing, key=self.key, new=new, old=old))

    def live_keys(self) -> int:
        """How many keys would have a readable row at the read's stamp. The history must be that of all keys."""
        own = sql("FROM ({rows}) WHERE _stamp = {stamp}", rows=self.rows, stamp=self.stamp)
        if self.following:
            self._keep_state_before(self.stamp)
        live = """SELECT b._op FROM stage_before AS b ANTI JOIN ({own}) AS o ON {on}
                  UNION ALL SELECT _op FROM ({own})"""
        rows = sql(live, own=own, on=matching(self.key, "b", "o"))
        return self.stage.count(sql("FROM ({rows}) WHERE _op = 'upsert'", rows=rows))

    def is_rewrite(self, rows: int) -> bool:
        """Whether the tables below cannot tell what changed from the rows of this batch alone."""
        # In a zipper, a read that is the same as its neighbours still bounds when the next change took effect.
        moves_changes = self.session.step.kind == "zipper" and self._is_late and not self.replaced
        return moves_changes or bool(rows and self._rewritten)

    def write_as_whole_table(self) -> None:
        """For a table's first rows, before the batch's transaction. An engine fills a new table faster."""
        self.session.swap_in(self.shape, self.rows)
        self._is_written = True

    def write(self, state: TableState) -> None:
        """Part of the batch's transaction."""
        warehouse, table = self.session.warehouse, self.session.table
        state.last_stamp = max(filter(None, (state.last_stamp, *self._stamps)), default=None)
        if self.following and self.following.note == PASSING:
            # It may hold rows from now on.
            self.session.ledger.save_batch(replace(self.following, note=""))
        key = {name: self.shape.columns[name] for name in self.shape.key}
        stale = sql("SELECT {key} FROM stage_history WHERE {is_rewritten}", key=key, is_rewritten=self.is_rewritten)
        if self._rewritten and self.stage.create("stage_stale", stale):
            warehouse.remove(table, "stage_stale", key)
        if self._parts and not self._is_written:
            warehouse.append(table, self.rows, self.shape.columns, self.shape.key)
