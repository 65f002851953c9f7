"""A fact table: the stream's new rows, and the published rows that a change in a master touches."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property

from sqlglot import exp

from meshmart.builds.base import Build
from meshmart.builds.fact.archive import Archive
from meshmart.builds.fact.deletes import ask_about_deletes
from meshmart.builds.fact.enrichment import enrich
from meshmart.builds.fact.keys import choose_keys
from meshmart.builds.fact.measures import control_totals, hold_unfit
from meshmart.builds.fact.stream import dated, pull_stream
from meshmart.builds.history.spellings import knowing_collations
from meshmart.checks.expectations import columns_needed
from meshmart.checks.gate import Gate
from meshmart.checks.quarantine import Quarantine, key_text, row_text
from meshmart.core.statements import Sql, among, each, matching, sql
from meshmart.engines import Shape
from meshmart.loads.ods import last_good_rows
from meshmart.loads.replacement import Replacement
from meshmart.project.steps import CURRENT, table_behind
from meshmart.project.tables import FactTable
from meshmart.runtime.run import Outcome, Session
from meshmart.state.ledger import LIVE, Batch, Flagged


class FactBuild(Build):
    def __init__(self, session: Session) -> None:
        super().__init__(knowing_collations(session))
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
        views = (name for name in self.select.inputs if name != table_behind(name))
        self.current_tables = list(dict.fromkeys(map(table_behind, views)))
        driver, void_days = self.fact.driver, self.table.void_days
        self.archive = Archive(self, driver, void_days) if driver and void_days is not None else None

    def shape(self) -> Shape:
        return Shape(self.columns, self.table.key, [[self.table.date_column], ["is_placeholder"]])

    def has_own_work(self) -> bool:
        if self.waiting and not self.due:
            self.notes = [f"nothing new for these dates; {len(self.waiting):,} other dates wait"]
        return bool(self.due)

    def definition(self) -> list[object]:
        return [self._late_reads] if self.archive else []

    @cached_property
    def _late_reads(self) -> list[int]:
        """A day that arrives out of order tells more exactly when rows were purged, even if it changes no row."""
        late = """SELECT b.batch_id FROM meta_batch AS b
                  WHERE b.table_name = {ods:value} AND b.status = 'accepted' AND b.origin <> {live:value} AND EXISTS (
                      SELECT 1 FROM meta_batch AS l WHERE l.table_name = {ods:value} AND l.status = 'accepted'
                                                      AND l.stamp > b.stamp AND l.batch_id < b.batch_id)"""
        return sorted(one for (one,) in self.warehouse.rows(sql(late, ods=self.fact.driver, live=LIVE)))

    def compute(self, is_whole: bool) -> Sql | None:
        driver = self.fact.driver
        joined = ({table_behind(name) for name in self.select.inputs} - {driver}).intersection(self.changed_upstream())
        # An archived fact keeps the joined rows that it had, where ODS has their history.
        spares_archive = self.archive and not self.waiting and joined <= {*self.current_tables}
        is_whole = is_whole or not driver or bool(joined and not spares_archive)
        chosen_rows = {}
        if driver and not is_whole:
            choose_keys(self, driver, joined)
            self.warehouse.share("stage_keys", self.key)
            self._share_as_source_keys(sql("FROM stage_keys"))
            if not joined:
                chosen_rows[driver + CURRENT] = last_good_rows(driver, self.states[driver], keys="stage_source_keys")
                self.covered = sql("row_key IN (SELECT {text} FROM stage_keys)", text=key_text(self.table.key))
        self._stage_rows(self.stream_over(chosen_rows), is_whole)
        self._enrich_due_dates(is_whole)
        if is_whole:
            return None
        chosen = (
            "{table} AS t LEFT JOIN stage_keys AS k ON {on} WHERE NOT t.is_archived OR {first:k} IS NOT NULL"
            if joined
            else "stage_keys AS k JOIN {table} AS t ON {on}"
        )
        return sql(chosen, table=self.step.table, on=matching(self.key, "t", "k"), first=self.table.key[0])

    def _stage_rows(self, stream: exp.Query, is_whole: bool) -> None:
        """Makes stage_dated: the stream's rows and the archived ones, with their business dates."""
        pull_stream(self.warehouse, "stage_stream", stream, self.fact.stream)
        rows = sql(
            "SELECT {columns}, false AS is_archived FROM ({dated})",
            columns=[*self.fact.dated, "_unfit"],
            dated=dated(self.table, self.fact.stream, self.session.clock, sql("FROM stage_stream"), []),
        )
        archive = self.archive if self.archive and self.archive.collect(is_whole) else None
        if archive:
            rows = sql("{rows} UNION ALL SELECT *, true FROM ({archived})", rows=rows, archived=archive.rows)
        self.rows_in = self.stage.create("stage_dated", rows)
        self.stage.drop("stage_stream")
        if archive:
            archive.find_reused_keys(sql("FROM stage_dated"))

    def _enrich_due_dates(self, is_whole: bool) -> None:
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
            {one.master: self.states[one.master] for one in self.table.enrich},
            sql("FROM stage_dated WHERE {chosen}", chosen=chosen),
        )
        self._control_totals = control_totals(
            self.stage, self.fact.stream, sql("FROM stage_dated WHERE {chosen}", chosen=chosen)
        )
        self.stage.drop("stage_dated")

    def stream_over(self, substitutes: Mapping[str, Sql]) -> exp.Query:
        """The views are spelled out, since the state knows how to find their rows faster."""
        views = {table + CURRENT: last_good_rows(table, self.states[table]) for table in self.current_tables}
        return self.select.reading(views | dict(substitutes))

    def _share_as_source_keys(self, rows: Sql) -> None:
        state = self.states[str(self.fact.driver)]
        self.stage.create("stage_source_keys", sql("FROM ({rows}) AS k ({theirs})", rows=rows, theirs=state.key))
        self.warehouse.share("stage_source_keys", {name: state.columns[name] for name in state.key})

    def check(self, gate: Gate, replacement: Replacement) -> Sql:
        is_same = control_totals(self.stage, self.fact.stream, sql("FROM stage_new")) == self._control_totals
        gate.verdict("the join keeps the stream's count and sums", "" if is_same else "they differ")
        hold_unfit(gate)
        gate.complete([*self.key, self.table.event_time, *self.table.required], "quarantine")
        gate.unique_key("quarantine", drop_copies=True)
        ask_about_deletes(self, gate, bool(replacement.old_rows))
        rows = super().check(gate, replacement)
        self._count_flags(rows)
        return rows

    def _count_flags(self, rows: Sql) -> None:
        """By what the batch changes, since counting the table would cost more than most batches do."""
        flags = list(Flagged.model_fields)
        counts = each("COUNT(CASE WHEN {c} THEN 1 END)", (f"is_{flag}" for flag in flags))

        def counted(rows: Sql) -> Counter[str]:
            (found,) = self.stage.rows(sql("SELECT {counts} FROM ({rows})", counts=counts, rows=rows))
            return Counter(dict(zip(flags, found, strict=True)))

        kept = Counter() if self.is_whole else Counter(dict(self.state.flagged)) - counted(sql("FROM stage_old"))
        self.state.flagged = Flagged(**kept + counted(rows))

    def run(self) -> Outcome:
        outcome = super().run()
        return replace(outcome, note="; ".join(filter(None, (outcome.note, str(self.state.flagged)))))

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
