"""A fact table: the stream's new rows, and the published rows that a change in a master touches."""

from collections.abc import Mapping
from datetime import date

from sqlglot import exp

from meshmart.checkpoint.expectations import columns_needed
from meshmart.checkpoint.gate import Gate
from meshmart.checkpoint.quarantine import Quarantine, key_text, row_text
from meshmart.column_types import TIMESTAMP
from meshmart.declarations.project import CURRENT, table_behind
from meshmart.declarations.tables import FactTable
from meshmart.engines import Shape
from meshmart.run import Session
from meshmart.state.ledger import Batch
from meshmart.statements import Sql, among, each, matching, no_rows, sql
from meshmart.steps.derived import Build
from meshmart.steps.enrichment import enrich
from meshmart.steps.fact_keys import choose_keys
from meshmart.steps.measures import hold_unfit
from meshmart.steps.ods import last_good_rows
from meshmart.steps.replacement import Replacement
from meshmart.steps.stream_rows import dated, pull_stream


class FactBuild(Build):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        assert isinstance(self.step.declaration, FactTable) and self.step.select
        self.table, self.select = self.step.declaration, self.step.select
        self.fact = self.catalog.fact(self.step)
        self.unit = self.table.key
        self.key = {name: self.columns[name] for name in self.table.key}
        days = session.ledger.days(session.table)
        self.built = [day for day, batch in days.items() if batch]
        self.waiting = {day for day, batch in days.items() if not batch}
        self.due = sorted(day for day in self.waiting if day in session.run.window)
        self.postponed: list[date] = []

    def shape(self) -> Shape:
        return Shape(self.columns, self.table.key, [[self.table.date_column], ["is_placeholder"]])

    def has_own_work(self) -> bool:
        if self.waiting and not self.due:
            self.notes = [f"nothing new for these dates; {len(self.waiting):,} other dates wait"]
        return bool(self.due)

    def compute(self, is_whole: bool) -> Sql | None:
        driver, masters = self.fact.driver, {enrichment.master for enrichment in self.table.enrich}
        joined = {table_behind(name) for name in self.select.inputs} - {driver}
        is_whole = is_whole or not driver or bool(joined.intersection(self.changed_upstream()))
        chosen_rows = {}
        if driver and not is_whole:
            choose_keys(self, driver)
            self.warehouse.share("stage_keys", self.key)
            self._share_as_source_keys(sql("FROM stage_keys"))
            chosen_rows[driver + CURRENT] = last_good_rows(
                driver, self.states[driver], with_deleted=True, keys="stage_source_keys"
            )
            self.covered = sql("row_key IN (SELECT {text} FROM stage_keys)", text=key_text(self.table.key))
        self.rows_in = pull_stream(self.warehouse, "stage_stream", self.stream_over(chosen_rows), self.fact.stream)
        self._pull_deletions(is_whole)
        self.stage.create("stage_dated", self._dated())
        self.stage.drop("stage_stream")
        window, day = self.session.run.window, self.table.date_column
        chosen = sql(
            "({day} IS NULL OR {day} BETWEEN {first} AND {last} OR {built})",
            day=day,
            first=window.first or date.min,
            last=window.last or date.max,
            built=among(day, [one for one in self.built if one not in window]),
        )
        others = sql("SELECT DISTINCT {day} FROM stage_dated WHERE NOT {chosen}", day=day, chosen=chosen)
        self.postponed = [one for (one,) in self.stage.rows(others)]
        if is_whole:
            self.due = sorted(self.waiting)
        waiting = len(self.waiting.difference(self.due).union(self.postponed))
        self.notes = [f"{waiting:,} dates outside the window wait"] if waiting else []
        enrich(
            self.session,
            self.fact,
            {name: self.states[name] for name in masters},
            sql("FROM stage_dated WHERE {chosen}", chosen=chosen),
        )
        self._control_totals = self._totals(sql("FROM stage_dated WHERE {chosen}", chosen=chosen))
        self.stage.drop("stage_dated")
        if is_whole:
            return None
        return sql("stage_keys AS k JOIN {table} AS t ON {on}", table=self.step.table, on=matching(self.key, "t", "k"))

    def stream_over(self, substitutes: Mapping[str, Sql]) -> exp.Query:
        """Deleted rows stay in, with their last values: whether a deletion voids a fact depends on the fact's date."""
        views = {name: table_behind(name) for name in self.select.inputs if name.endswith(CURRENT)}
        rows = {
            view: last_good_rows(table, self.states[table], with_deleted=True)
            for view, table in views.items()
            if self.states[table].kind == "incremental"
        }
        return self.select.reading(rows | dict(substitutes))

    def _share_as_source_keys(self, rows: Sql) -> None:
        state = self.states[str(self.fact.driver)]
        self.stage.create("stage_source_keys", sql("FROM ({rows}) AS k ({theirs})", rows=rows, theirs=state.key))
        self.warehouse.share("stage_source_keys", {name: state.columns[name] for name in state.key})

    def _pull_deletions(self, is_whole: bool) -> None:
        columns = self.key | {"_deleted_at": TIMESTAMP}
        if not (driver := self.fact.driver):
            self.stage.create("stage_deleted", no_rows(columns))
            return
        key = self.states[driver].key
        deleted = sql(
            """SELECT {key:o}, MIN(COALESCE(o._changed_at, o._stamp)) FROM {ods} AS o {join}
               WHERE o._op = 'delete' AND NOT EXISTS (
                   SELECT 1 FROM {ods} AS n WHERE {same} AND n._stamp > o._stamp AND n._op = 'upsert')
               GROUP BY {key:o}""",
            key=key,
            ods=driver,
            join=sql("" if is_whole else "JOIN stage_source_keys AS k ON {on}", on=matching(key, "o", "k")),
            same=matching(key, "n", "o"),
        )
        self.warehouse.pull("stage_deleted", deleted, columns)

    def _dated(self) -> Sql:
        """The stream with business dates, without voided rows."""
        table, clock = self.table, self.session.clock
        rows = sql(
            "SELECT s.*, _deleted_at FROM stage_stream AS s LEFT JOIN stage_deleted AS d ON {on}",
            on=matching(self.key, "s", "d"),
        )
        return sql(
            """SELECT *, _deleted_at IS NOT NULL AS is_archived FROM ({dated})
               WHERE _deleted_at IS NULL OR CAST({deleted} AS DATE) > {day} + {void_days}""",
            dated=dated(table, self.fact.stream, clock, rows, ["_deleted_at"]),
            deleted=clock.local(sql("_deleted_at")),
            day=table.date_column,
            void_days=7 if table.void_days is None else table.void_days,
        )

    def _totals(self, rows: Sql) -> tuple[object, ...]:
        exact = [name for name, column in self.fact.stream.items() if column.kind in ("integer", "decimal")]
        return self.stage.rows(
            sql("SELECT {sums} FROM ({rows})", sums=[sql("COUNT(*)"), *each("SUM({c})", exact)], rows=rows)
        )[0]

    def check(self, gate: Gate, replacement: Replacement) -> Sql:
        is_same = self._totals(sql("FROM stage_new")) == self._control_totals
        gate.verdict("the join keeps the stream's count and sums", "" if is_same else "they differ")
        hold_unfit(gate)
        gate.complete([*self.key, self.table.event_time, *self.table.required], "quarantine")
        gate.unique_key("quarantine", drop_copies=True)
        return super().check(gate, replacement)

    @property
    def judges_master_values(self) -> bool:
        """Whether a row can be in quarantine for what it took from a master."""
        held = (check for check in self.table.checks if check.severity != "warn")
        judged = {*self.table.required, *(name for check in held for name in columns_needed(check, self.columns))}
        return not judged <= self.fact.dated.keys()

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        """Without the masters' values where they play no part, so that a price change leaves the quarantine alone."""
        shown = self.columns if self.judges_master_values else self.fact.stream
        quarantine.collect(gate.failures(), sql("FROM stage_new"), key_text(self.table.key), row_text(shown))

    def shares(self, quarantine: Quarantine, gate: Gate) -> list[tuple[int, int]]:
        """Each read is judged by itself, however many of them this batch happens to take in."""
        if not (driver := self.fact.driver):
            return super().shares(quarantine, gate)
        keys = sql(
            "SELECT DISTINCT {key} FROM stage_new SEMI JOIN ({bad}) USING (_row)", key=self.key, bad=quarantine.unjudged
        )
        if not self.stage.count(keys):
            return []
        self._share_as_source_keys(keys)
        key = self.states[driver].key
        by_read = sql(
            """SELECT COUNT(*), MAX(b.rows_judged) FROM (
                   SELECT MAX(o._batch) AS batch_id FROM stage_source_keys AS k JOIN {ods} AS o ON {on} GROUP BY {key:o}
               ) AS bad JOIN meta_batch AS b ON b.batch_id = bad.batch_id GROUP BY b.batch_id""",
            ods=driver,
            on=matching(key, "o", "k"),
            key=key,
        )
        return [(bad, max(bad, rows or 0)) for bad, rows in self.warehouse.rows(by_read)]

    def publish_more(self, batch: Batch, days: list[date]) -> None:
        ledger = self.session.ledger
        ledger.delete("meta_day", self.step.table, among("day", self.due))
        ledger.mark_days(self.step.table, self.postponed, None)
        super().publish_more(batch, days)
