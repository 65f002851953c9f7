"""The ODS of a zipper or an incremental table: for each read, the rows that differ from the state before it.

A row's `_op` is `upsert`, `delete`, or `unknown` for a key whose row was duplicated or unreadable. A key's state
at a read is its last row stamped up to then. So a read that arrives late, or is replaced or discarded, changes
what the next whole read has to hold for its own state to stay as it was.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from meshmart.column_types import Columns
from meshmart.declarations.tables import SourceTable
from meshmart.run import Session
from meshmart.state.ledger import PASSING, Batch, TableState
from meshmart.statements import TRUE, Sql, among, any_of, each, matching, sql
from meshmart.steps.ods import ods_shape


class Splice:
    """Works out the ODS rows for one stamp, and for the whole read after it, in stage_spliced."""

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
        self.changed = self.deleted = 0

    @property
    def _rewritten(self) -> list[Batch]:
        return [read for read in (self.replaced, self.following) if read]

    def pull_history(self, rows: Sql) -> None:
        """`rows` is the FROM clause of all ODS rows, alias t, of the keys that the read says anything about."""
        query = sql("SELECT {names:t} FROM {rows}", names=self.shape.columns, rows=rows)
        self.session.warehouse.pull("stage_history", query, self.shape.columns)
        theirs = among("_batch", [read.batch_id for read in self._rewritten])
        self.stage.create("stage_unspliced", sql("FROM stage_history WHERE {theirs}", theirs=theirs))
        if self.following:
            self._keep_state("stage_following", sql("_stamp <= {stamp}", stamp=self.following.stamp))
        self.stage.execute(sql("DELETE FROM stage_history WHERE {theirs}", theirs=theirs))
        self.stage.create("stage_spliced", sql("FROM stage_history LIMIT 0"))
        self._keep_state("stage_before", sql("_stamp < {stamp}", stamp=self.stamp))

    def _keep_state(self, name: str, stamped: Sql) -> None:
        latest = """
            SELECT h.* FROM stage_history AS h
            SEMI JOIN (SELECT {key}, MAX(_stamp) AS _stamp FROM stage_history WHERE {stamped} GROUP BY ALL) AS l
                ON {on} AND h._stamp = l._stamp
            WHERE h._op <> 'delete'"""
        self.stage.create(name, sql(latest, key=self.key, stamped=stamped, on=matching(self.key, "h", "l")))

    def missing_from(self, state: Sql, covered: Sql = TRUE) -> Sql:
        """The keys that were there before, within what the read covers, and are not in a state."""
        return sql(
            "SELECT {key:b} FROM (FROM stage_before WHERE {covered}) AS b ANTI JOIN ({state}) AS s ON {on}",
            key=self.key,
            covered=covered,
            state=state,
            on=matching(self.key, "b", "s"),
        )

    def add(self, batch_id: int, state: Sql, gone: Sql | None, verbatim: bool = False) -> None:
        """Adds the read: `state` has the columns and `_op`, and `gone` the keys that it deletes."""
        self.changed, self.deleted = self._insert(self.stamp, batch_id, state, gone, verbatim)

    def _insert(
        self, stamp: datetime | None, batch_id: int, state: Sql, gone: Sql | None, verbatim: bool = False
    ) -> tuple[int, int]:
        insert = "INSERT INTO stage_spliced BY NAME SELECT *, {stamp} AS _stamp, {batch_id} AS _batch FROM ({rows})"
        differing = sql(
            "SELECT {names:s}, s._op FROM ({state}) AS s LEFT JOIN stage_before AS b ON {on} "
            "WHERE {verbatim} OR {differs}",
            names=self.columns,
            state=state,
            on=matching(self.key, "s", "b"),
            verbatim=verbatim,
            differs=any_of(each("{c:s} IS DISTINCT FROM {c:b}", ["_op", *self.compared])),
        )
        changed = self.stage.value(sql(insert, stamp=stamp, batch_id=batch_id, rows=differing))
        if not gone:
            return changed, 0
        tombstones = sql("SELECT {key}, 'delete' AS _op FROM ({gone})", key=self.key, gone=gone)
        return changed, self.stage.value(sql(insert, stamp=stamp, batch_id=batch_id, rows=tombstones))

    def finish(self) -> int:
        """Gives the following read its state back. Returns how many ODS rows are added, changed or removed."""
        if self.following:
            self.stage.execute("INSERT INTO stage_history FROM stage_spliced")
            self._keep_state("stage_before", sql("_stamp < {stamp}", stamp=self.following.stamp))
            state = sql("FROM stage_following")
            self._insert(self.following.stamp, self.following.batch_id, state, self.missing_from(state))
        if not self._rewritten:
            return self.changed + self.deleted
        names: Sequence[str] = [*self.key, *self.compared, "_stamp", "_op"]
        new, old = (
            sql("SELECT {names} FROM {rows}", names=names, rows=rows) for rows in ("stage_spliced", "stage_unspliced")
        )
        differing = "SELECT DISTINCT {key}, _stamp FROM (({new} EXCEPT {old}) UNION ALL ({old} EXCEPT {new}))"
        return self.stage.count(sql(differing, key=self.key, new=new, old=old))

    def is_rewrite(self, rows: int) -> bool:
        """Whether the tables below cannot tell what changed from the rows of this batch alone."""
        # In a zipper, a read that is the same as its neighbours still bounds when the next change took effect.
        moves_changes = self.session.step.kind == "zipper" and self._is_late and not self.replaced
        return moves_changes or bool(rows and self._rewritten)

    def write(self, state: TableState) -> None:
        """Part of the batch's transaction."""
        warehouse, table = self.session.warehouse, self.session.table
        stamps = (state.last_stamp, self.stage.value("SELECT MAX(_stamp) FROM stage_spliced"))
        state.last_stamp = max(filter(None, stamps), default=None)
        if self.following and self.following.note == PASSING:
            # It may hold rows from now on.
            self.session.ledger.save_batch(replace(self.following, note=""))
        if self._rewritten and self.stage.create(
            "stage_stale", sql("SELECT {key} FROM stage_unspliced", key=self.shape.key)
        ):
            warehouse.remove(table, "stage_stale", {name: self.shape.columns[name] for name in self.shape.key})
        warehouse.append(table, sql("FROM stage_spliced ORDER BY {key}", key=self.shape.key), self.shape.columns)
