"""What has happened above a table since it was last built: reads, discards and edits, and single rows of ODS."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from meshmart.builds.inputs import Inputs
from meshmart.core.column_types import Columns
from meshmart.core.statements import all_of, among, sql
from meshmart.project.readable import CHANGE_COLUMNS
from meshmart.state.ledger import Batch
from meshmart.state.restatements.model import Cause, Values, text_of
from meshmart.state.restatements.records import Records
from meshmart.state.tables import ChangesState, LoadState

Key = tuple[str | None, ...]


def part(row: Values, names: Sequence[str]) -> Key:
    return tuple(row[name] for name in names)


@dataclass(frozen=True)
class Event:
    """A read's change to one row of ODS."""

    table: str
    read_id: int
    stamp: datetime
    key: Values
    old: Values | None
    new: Values | None

    def changed(self, among: Collection[str]) -> list[str]:
        old, new = self.old or {}, self.new or {}
        return [name for name in old | new if name in among and old.get(name) != new.get(name) and name not in self.key]

    def cause(self, shown: Collection[str]) -> Cause:
        key = tuple(self.key.items())
        if not (self.old and self.new):
            return Cause("insert" if self.new else "delete", self.table, self.read_id, self.stamp, key=key)
        changes = tuple((name, self.old[name], self.new[name]) for name in self.changed(shown))
        return Cause("update", self.table, self.read_id, self.stamp, key=key, changes=changes)


@dataclass(frozen=True)
class History:
    """Of one key in ODS."""

    versions: list[Values]
    events: list[Event]


class Sources:
    def __init__(self, build: Inputs) -> None:
        self.build, self.states, self.ledger = build, build.states, build.session.ledger
        self.above, self.rewrites = cache(self._above), cache(self._rewrites)

    def keeps_changes(self, table: str) -> bool:
        return isinstance(self.states[table], ChangesState)

    def of_input(self, table: str) -> list[Cause]:
        """All that may be behind its changes since they were last taken in."""
        used, last = self.build.used(table), self.states[table].last_batch
        return self.above(table, used, last) if 0 < used < last else []

    def _batches(self, table: str, after: int, until: int) -> list[Batch]:
        span = "table_name = {table:value} AND batch_id > {after} AND batch_id <= {until} AND status = 'accepted'"
        return self.ledger.batches(sql(span, table=table, after=after, until=until))

    def _above(self, table: str, after: int, until: int) -> list[Cause]:
        """Batches are numbered in the order of their commits, so one span serves all the tables above."""
        state = self.states.get(table)
        if not state or state.last_batch <= after:
            return []
        if not isinstance(state, LoadState):
            further = (cause for name in state.used for cause in self.above(name, after, until))
            return [*Records(self.build.warehouse).edits(table, after, until), *further]
        rewrites = self.rewrites(table, after, until)
        again = {one.read_id for one in rewrites}
        reads = (one for one in self._batches(table, after, until) if one.stamp and one.rows_out)
        return [
            *rewrites,
            *(Cause("read", table, one.batch_id, one.stamp) for one in reads if one.batch_id not in again),
        ]

    def _rewrites(self, table: str, after: int, until: int) -> list[Cause]:
        """What changed an ODS table without leaving a row that says so."""
        found, is_rewritten = [], self.keeps_changes(table) and self.states[table].last_rewrite > after
        for batch in self._batches(table, after, until) if is_rewritten or not self.keeps_changes(table) else ():
            if discarded := re.match(r"discards batch (\d+)", batch.note):
                reads = self.ledger.batches(among("batch_id", [int(discarded[1])]))
                found.append(Cause("discard", table, int(discarded[1]), reads[0].stamp if reads else None))
            elif not batch.stamp and batch.note.startswith("forgets"):
                found.append(Cause("forget", table))
            elif is_rewritten and batch.stamp and batch.rows_out and self._is_out_of_order(batch):
                found.append(Cause("reread", table, batch.batch_id, batch.stamp))
        return found

    def _is_out_of_order(self, read: Batch) -> bool:
        later = """SELECT 1 FROM meta_batch WHERE table_name = {table:value} AND status IN ('accepted', 'replaced')
                   AND stamp >= {stamp} AND batch_id < {batch_id} LIMIT 1"""
        return bool(
            self.ledger.warehouse.rows(sql(later, table=read.table_name, stamp=read.stamp, batch_id=read.batch_id))
        )

    def _fetch(self, table: str, columns: Columns, by: Sequence[str], wanted: Collection[Key]) -> list[Values]:
        types, warehouse = self.states[table].columns, self.build.warehouse
        conditions = []
        for at, name in enumerate(by):
            values = sorted({str(one[at]) for one in wanted})
            listed = [
                int(one)
                if types[name].kind == "integer" and re.fullmatch(r"-?\d+", one)
                else sql("{one:value}", one=one)
                if types[name].kind == "text"
                else sql("CAST({one:value} AS {type})", one=one, type=types[name])
                for one in values
            ]
            conditions.append(among(name, listed))
        query = sql("SELECT {names} FROM {table} WHERE {where}", names=columns, table=table, where=all_of(conditions))
        found = self.build.stage.rows(warehouse.pull(query, columns).rows)
        rows = (dict(zip(columns, map(text_of, row), strict=True)) for row in found)
        return [row for row in rows if part(row, by) in wanted]

    def histories(
        self, table: str, by: Sequence[str], values: Collection[Key], after: int, until: int
    ) -> dict[Key, list[History]]:
        """For each value of some columns of an ODS table, the keys that have ever had it."""
        state, wanted = self.states[table], {one for one in values if None not in one}
        keys = wanted
        if wanted and list(by) != state.key:
            columns = {name: state.columns[name] for name in (*state.key, *by)}
            keys = {part(row, state.key) for row in self._fetch(table, columns, by, wanted)}
        by_key: dict[Key, list[Values]] = {}
        for row in self._fetch(table, state.columns | CHANGE_COLUMNS, state.key, keys) if keys else ():
            if row["_op"] != "unknown" and int(row["_batch"] or 0) <= until:
                by_key.setdefault(part(row, state.key), []).append(row)
        found: dict[Key, list[History]] = {}
        for versions in by_key.values():
            versions.sort(key=lambda row: row["_stamp"] or "")
            history = History(versions, list(self._events(table, versions, after)))
            for value in {part(row, by) for row in versions} & wanted:
                found.setdefault(value, []).append(history)
        return found

    def _events(self, table: str, versions: Sequence[Values], after: int) -> Iterator[Event]:
        state, before = self.states[table], None
        for version in versions:
            row = {name: version[name] for name in state.columns} if version["_op"] == "upsert" else None
            if (read_id := int(version["_batch"] or 0)) > after and row != before:
                key = {name: version[name] for name in state.key}
                yield Event(table, read_id, datetime.fromisoformat(version["_stamp"] or ""), key, before, row)
            before = row
