"""What the landing of a read by ranges needs: the ODS rows that it covers, and the ranges to keep for the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from meshmart.core.business_time import Clock
from meshmart.core.scratch import text_schema
from meshmart.core.statements import TRUE, Sql, Staged, all_of, among, any_of, literal, sql
from meshmart.loads.database.ranges import Coverage, Range, save_ranges, without_checksums
from meshmart.loads.drift import Plan
from meshmart.loads.inspection import source_clock
from meshmart.loads.values import parsed
from meshmart.project.steps import Step
from meshmart.sources.database import DatabaseSource
from meshmart.state.ledger import LIVE
from meshmart.state.session import Session


@dataclass(frozen=True)
class RangedRead:
    column: str
    coverage: Coverage
    is_instant: bool
    """Whether the source gives the column's times in UTC."""
    source: DatabaseSource
    plan: Plan
    logged_since: datetime | None = None
    """When the ranges were last compared, if the binlog may have changed their rows since."""

    @property
    def is_everything(self) -> bool:
        return len(self.coverage.changed) == len(self.coverage.ranges)

    @property
    def unchanged_rows(self) -> int:
        return self.coverage.unchanged_rows

    def _bound(self, session: Session, text: Sql) -> Sql:
        return parsed(text, self.plan.columns[self.column], Clock("UTC") if self.is_instant else source_clock(session))

    def covered(self, session: Session) -> Sql:
        def end(text: str) -> object:
            return session.stage.local.value(sql("SELECT {bound}", bound=self._bound(session, literal(text))))

        conditions = []
        for low, high in self.coverage.spans:
            above = sql("{c} >= {low}", c=self.column, low=end(low)) if low else TRUE
            below = sql("{c} < {high}", c=self.column, high=end(high)) if high else TRUE
            conditions += [all_of([above, below]), *([] if low else [sql("{c} IS NULL", c=self.column)])]
        return any_of(conditions)

    def without_moved(self, session: Session, gone: Staged) -> Staged:
        stage, key = session.stage, session.step.declaration.key
        if self.column in key:
            return gone
        sources = [self.plan.landed[name].source for name in key]
        found = self._still_there(session.step, sources, stage.rows(gone.rows))
        same = all_of(
            sql("CAST({c:g} AS VARCHAR) = {source:s}", c=c, source=source)
            for c, source in zip(key, sources, strict=True)
        )
        there = stage.take_batches(text_schema(sources), found)
        query = "SELECT g.* FROM {gone} AS g ANTI JOIN {there} AS s ON {on}"
        return stage.create(sql(query, gone=gone, there=there, on=same))

    def _still_there(self, step: Step, key: Sequence[str], keys: Sequence[tuple[Any, ...]]) -> Iterator[pa.RecordBatch]:
        with self.source.open_for(step) as table:
            columns = sa.tuple_(*(table.columns[part] for part in key))
            for start in range(0, len(keys), 2000):
                yield from table.read(key, columns.in_(keys[start : start + 2000]))

    def save(self, session: Session, covered: Sql, landed: Sql, raw: Sql, stamp: datetime) -> None:
        if self.coverage.is_uncut:
            ranges = self._cut_at(session, raw)
        else:
            # Without a search, the cursor may have brought new rows that their range's sum of keys knows nothing of.
            grew_at = None if self.coverage.is_complete else stamp
            ranges = without_checksums(self.coverage.ranges, self._changed_by(session, covered, landed), grew_at)
            if self.logged_since and len(self.coverage.due) < len(ranges):
                # Their checksums would hide a change that is undone with the log turned off.
                ranges = without_checksums(ranges, self._changed_by(session, covered, self._logged(session)), None)
        save_ranges(session.ledger, session.table, ranges)

    def _cut_at(self, session: Session, raw: Sql) -> list[Range]:
        every, text = session.project.settings.reconcile.range_rows, sql("{c}", c=self.column)
        some = sql("SELECT {text} FROM ({raw}) WHERE (_row + 1) % {every} = 0", text=text, raw=raw, every=every)
        lows = """SELECT MIN(replace({text}, '+00:00', '')), COUNT(*) FROM {some}
                  WHERE {value} IS NOT NULL GROUP BY {value} ORDER BY {value}"""
        query = sql(lows, text=text, some=session.stage.create(some), value=self._bound(session, text))
        cuts, checked_at = session.stage.rows(query), self.coverage.ranges[0].checked_at
        return [Range(low, every * times, checked_at=checked_at) for low, times in [(None, 1), *cuts]]

    def _logged(self, session: Session) -> Sql:
        compared = sql("origin = {live:value} AND stamp <= {since}", live=LIVE, since=self.logged_since)
        last = session.ledger.last_read(session.table, compared)
        query = "SELECT DISTINCT {c} FROM {table} WHERE _batch > {batch} AND _changed_at IS NOT NULL"
        values = sql(query, c=self.column, table=session.table, batch=last.batch_id if last else 0)
        return session.warehouse.pull(values, {self.column: self.plan.columns[self.column]}).rows

    def _changed_by(self, session: Session, covered: Sql, landed: Sql) -> set[int]:
        """A range that took in a row out of its turn no longer holds what its checksum stands for."""
        lows, due = [one.low for one in self.coverage.ranges], self.coverage.due
        if len(due) >= len(lows):
            return set()
        ends = """SELECT position, {bound} AS low, lead({bound}) OVER (ORDER BY position) AS high
                  FROM (SELECT unnest([{lows:value}]) AS given, unnest(range({count})) AS position)
                  QUALIFY NOT {is_due}"""
        bound, is_due = self._bound(session, sql("given")), among("position", sorted(due))
        spans = session.stage.take(sql(ends, bound=bound, lows=lows, count=len(lows), is_due=is_due))
        hit = """SELECT DISTINCT e.position FROM (FROM ({landed}) WHERE NOT COALESCE({is_covered}, false)) AS s
                 JOIN {spans} AS e ON (e.low IS NULL OR {c:s} >= e.low)
                                      AND (e.high IS NULL OR {c:s} < e.high OR {c:s} IS NULL)"""
        found = session.stage.rows(sql(hit, spans=spans, landed=landed, is_covered=covered, c=self.column))
        return {position for (position,) in found}
