"""What the landing of a read by ranges needs: the ODS rows that it covers, and the ranges to keep for the next."""

from datetime import datetime
from functools import cached_property

from meshmart.core.business_time import Clock
from meshmart.core.scratch import text_schema
from meshmart.core.statements import TRUE, Sql, all_of, among, any_of, literal, sql
from meshmart.loads.database.queries import Ranged
from meshmart.loads.database.ranges import Range, save_ranges, without_checksums
from meshmart.loads.drift import Plan
from meshmart.loads.inspection import source_clock
from meshmart.loads.values import parsed
from meshmart.runtime.run import Session
from meshmart.state.ledger import TableState


class RangedLanding:
    def __init__(self, session: Session, state: TableState, plan: Plan, ranged: Ranged) -> None:
        self.session, self.state, self.plan, self.ranged = session, state, plan, ranged
        self.stage, self.column, self.coverage = session.stage, ranged.column, ranged.coverage

    def _bound(self, text: Sql) -> Sql:
        clock = Clock("UTC") if self.ranged.is_instant else source_clock(self.session)
        return parsed(text, self.state.columns[self.column], clock)

    @cached_property
    def covered(self) -> Sql:
        """The ranges that were read, as a condition on ODS rows."""

        def end(text: str) -> object:
            return self.stage.local.value(sql("SELECT {bound}", bound=self._bound(literal(text))))

        conditions = []
        for low, high in self.coverage.spans:
            above = sql("{c} >= {low}", c=self.column, low=end(low)) if low else TRUE
            below = sql("{c} < {high}", c=self.column, high=end(high)) if high else TRUE
            conditions += [all_of([above, below]), *([] if low else [sql("{c} IS NULL", c=self.column)])]
        return any_of(conditions)

    def spare_moved_rows(self) -> None:
        """Takes out of stage_gone the rows that left a range for another."""
        stage, key = self.stage, self.state.key
        if self.column in key:
            return
        sources = [self.plan.landed[name].source for name in key]
        found = self.ranged.still_there(sources, stage.rows(sql("FROM stage_gone")))
        same = all_of(
            sql("CAST({c:g} AS VARCHAR) = {source:s}", c=c, source=source)
            for c, source in zip(key, sources, strict=True)
        )
        with stage.local.spooled(text_schema(sources), found) as there:
            stage.take("stage_there", there)
        stage.create("stage_gone", sql("SELECT g.* FROM stage_gone AS g ANTI JOIN stage_there AS s ON {on}", on=same))

    def save(self, landed: Sql, raw: Sql, stamp: datetime) -> None:
        """Part of the batch's transaction."""
        if self.coverage.is_uncut:
            ranges = self._cut_at(raw)
        else:
            # Without a search, the cursor may have brought new rows that their range's sum of keys knows nothing of.
            grew_at = None if self.coverage.is_complete else stamp
            ranges = without_checksums(self.coverage.ranges, self._changed_by_cursor(landed), grew_at)
        save_ranges(self.session.ledger, self.session.table, ranges)

    def _cut_at(self, raw: Sql) -> list[Range]:
        every, text = self.session.run.project.settings.reconcile.range_rows, sql("{c}", c=self.column)
        some = "SELECT {text} FROM ({raw}) WHERE (_row + 1) % {every} = 0"
        self.stage.create("stage_cuts", sql(some, text=text, raw=raw, every=every))
        lows = """SELECT MIN(replace({text}, '+00:00', '')), COUNT(*) FROM stage_cuts
                  WHERE {value} IS NOT NULL GROUP BY {value} ORDER BY {value}"""
        cuts = self.stage.rows(sql(lows, text=text, value=self._bound(text)))
        checked_at = self.coverage.ranges[0].checked_at
        return [Range(low, every * times, checked_at=checked_at) for low, times in [(None, 1), *cuts]]

    def _changed_by_cursor(self, landed: Sql) -> set[int]:
        """A range that took in a row out of its turn no longer holds what its checksum stands for."""
        lows, due = [one.low for one in self.coverage.ranges], self.coverage.due
        if len(due) >= len(lows):
            return set()
        ends = """SELECT position, {bound} AS low, lead({bound}) OVER (ORDER BY position) AS high
                  FROM (SELECT unnest([{lows:value}]) AS given, unnest(range({count})) AS position)
                  QUALIFY NOT {is_due}"""
        bound, is_due = self._bound(sql("given")), among("position", sorted(due))
        self.stage.take("stage_ends", sql(ends, bound=bound, lows=lows, count=len(lows), is_due=is_due))
        hit = """SELECT DISTINCT e.position FROM (FROM ({landed}) WHERE NOT COALESCE({is_covered}, false)) AS s
                 JOIN stage_ends AS e ON (e.low IS NULL OR {c:s} >= e.low)
                                         AND (e.high IS NULL OR {c:s} < e.high OR {c:s} IS NULL)"""
        found = self.stage.rows(sql(hit, landed=landed, is_covered=self.covered, c=self.column))
        return {position for (position,) in found}
