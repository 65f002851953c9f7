"""A fact table: the stream's new rows, and the published rows that a change in a master touches."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property

from meshmart.builds.base import Build, Candidate, Slice
from meshmart.builds.cache import BuildCache
from meshmart.builds.fact.archive import Archive
from meshmart.builds.fact.audit import audit_fact, audit_fact_batch
from meshmart.builds.fact.deletes import ask_about_deletes
from meshmart.builds.fact.enrichment import enrich
from meshmart.builds.fact.inputs import FactInputs
from meshmart.builds.fact.keys import choose_keys
from meshmart.builds.fact.measures import have_same_totals, hold_unfit
from meshmart.builds.fact.restated.recorder import FactRecorder
from meshmart.builds.fact.stream import dated, pull_stream
from meshmart.builds.following import Following
from meshmart.builds.restating.recorder import Change, Recorded
from meshmart.checks.gate import Gate, Result
from meshmart.checks.quarantine import Quarantine, key_text, key_values, row_text
from meshmart.core.column_types import TEXT
from meshmart.core.statements import Sql, Staged, among, each, matching, sql
from meshmart.engines import Shape
from meshmart.state.ledger import LIVE, Batch
from meshmart.state.session import Outcome, Session
from meshmart.state.tables import FailedCheck, Flagged

_ON_PLACEHOLDER = "no row is on a placeholder"


class FactBuild(FactInputs, Build):
    def __init__(self, session: Session, cache: BuildCache | None = None) -> None:
        super().__init__(session, cache)
        self.unit = self.table.key
        self.postponed: list[date] = []
        driver, void_days = self.fact.driver, self.table.void_days
        self.archive = Archive(self, driver, void_days) if driver and void_days is not None else None
        self._narrowed: dict[str, Sql] = {}

    @cached_property
    def following(self) -> Following | None:
        tree = self.catalog.join_tree(self.step, self.columns, self.fact.driver)
        return Following(self, tree) if tree else None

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

    def compute(self, is_whole: bool) -> Slice:
        following, changed = self.following, self.changed_upstream()
        is_whole = is_whole or any(master.has_lost_keys for master in self.masters if master.table in changed)
        if not is_whole and following and all(map(following.can_follow, self.changed_inputs())):
            keys = choose_keys(self, following)
            if following.are_usable(keys) and (self.fact.driver or not self._holds_keyless_rows()):
                return self._slice_of(following, keys)
        stream = pull_stream(self.warehouse, self.stream_over({}), self.fact.stream)
        return Slice(self._enriched(self._dated(stream, None), is_whole=True))

    def _holds_keyless_rows(self) -> bool:
        query = "SELECT 1 FROM meta_quarantine WHERE table_name = {table:value} AND row_key IS NULL LIMIT 1"
        return bool(self.warehouse.rows(sql(query, table=self.step.table)))

    def _slice_of(self, following: Following, keys: Staged) -> Slice:
        self._narrowed = following.narrowed_to(keys)
        stream = following.within(pull_stream(self.warehouse, self.stream_over(self._narrowed), self.fact.stream), keys)
        dated = self._dated(stream, self.shared_as_source_keys(keys.rows) if self.archive else None)
        return Slice(self._enriched(dated, is_whole=False), following.published(keys), self._covered(following, keys))

    def _covered(self, following: Following, keys: Staged) -> Sql:
        if len(following.partition) == len(self.key):
            return sql("row_key IN (SELECT {text} FROM {keys})", text=key_text(self.table.key), keys=keys)
        query = "SELECT row_key FROM meta_quarantine WHERE table_name = {table:value}"
        held = self.warehouse.pull(sql(query, table=self.step.table), {"row_key": TEXT})
        return sql(
            """row_key IN (SELECT _held FROM (SELECT row_key AS _held, {values} FROM {held})
                           SEMI JOIN {keys} USING ({by}))""",
            values=key_values(self.key),
            held=held,
            keys=keys,
            by=following.partition,
        )

    def _dated(self, pulled: Staged, source_keys: Staged | None) -> Staged:
        """The stream's rows and the archived ones, of some keys or all, with their business dates."""
        rows = sql(
            "SELECT {columns}, false AS is_archived FROM ({dated})",
            columns=[*self.fact.dated, "_unfit"],
            dated=dated(self.table, self.fact.stream, self.session.clock, pulled.rows, []),
        )
        archive = self.archive if self.archive and self.archive.collect(source_keys) else None
        if archive:
            rows = sql("{rows} UNION ALL SELECT *, true FROM ({archived})", rows=rows, archived=archive.rows)
        staged = self.stage.create(rows)
        self.stage.drop(pulled)
        self.rows_in = staged.count
        if archive:
            archive.find_reused_keys(staged.rows)
        return staged

    def _enriched(self, stream: Staged, is_whole: bool) -> Staged:
        """The rows of the dates that are due."""
        window, day = self.session.request.window, self.table.date_column
        chosen = sql(
            "({day} IS NULL OR {day} BETWEEN {first} AND {last} OR {built})",
            day=day,
            first=window.first or date.min,
            last=window.last or date.max,
            built=among(day, [one for one in self.built if one not in window]),
        )
        others = sql("SELECT DISTINCT {day} FROM {stream} WHERE NOT {chosen}", stream=stream, day=day, chosen=chosen)
        self.postponed = [one for (one,) in self.stage.rows(others)]
        if is_whole:
            self.due = sorted(self.waiting)
        waiting = len(self.waiting.difference(self.due).union(self.postponed))
        self.notes = [f"{waiting:,} dates outside the window wait"] if waiting else []
        due = sql("FROM {stream} WHERE {chosen}", stream=stream, chosen=chosen)
        new = enrich(self, due)
        self._keeps_totals = have_same_totals(self.stage, self.fact.stream, due, new.rows)
        self.stage.drop(stream)
        return new

    def check(self, gate: Gate, old: Staged, is_whole: bool) -> Sql:
        gate.verdict("the join keeps the stream's count and sums", "" if self._keeps_totals else "they differ")
        self._rows_judged = gate.rows if is_whole else max(gate.rows, self.state.audited_rows)
        hold_unfit(gate)
        gate.complete([*self.key, self.table.event_time, *self.table.required], "quarantine")
        gate.unique_key("quarantine", drop_copies=True)
        ask_about_deletes(self, self.archive, gate, old, is_whole, self.is_redefined)
        rows = super().check(gate, old, is_whole)
        self._count_flags(rows, None if is_whole else old)
        return rows

    def _count_flags(self, rows: Sql, replaced: Staged | None) -> None:
        """By what the batch changes, since counting the table would cost more than most batches do."""
        flags = list(Flagged.model_fields)
        counts = each("COUNT(CASE WHEN {c} THEN 1 END)", (f"is_{flag}" for flag in flags))

        def counted(rows: Sql) -> Counter[str]:
            (found,) = self.stage.rows(sql("SELECT {counts} FROM ({rows})", counts=counts, rows=rows))
            return Counter(dict(zip(flags, found, strict=True)))

        kept = Counter(dict(self.state.flagged)) - counted(replaced.rows) if replaced else Counter()
        self.state.flagged = Flagged(**kept + (new := counted(rows)))
        self._new_placeholders = new["placeholder"]

    def warnings(self, candidate: Candidate, built_in: Mapping[str, Sql | None] | None = None) -> list[FailedCheck]:
        rows = sql("FROM ({new}) WHERE is_placeholder", new=candidate.replacement.new)
        standing = super().warnings(candidate, {_ON_PLACEHOLDER: rows if self._new_placeholders else None})
        return [one for one in standing if self.state.flagged.placeholder or one.name != _ON_PLACEHOLDER]

    def run(self) -> Outcome:
        outcome = super().run()
        if outcome.changed and self.following and len(self.following.tree.mentions) > 1:
            self.following.add_indexes()
        return self._with_flags(outcome)

    def compare(self) -> Outcome:
        return self._with_flags(super().compare())

    def _with_flags(self, outcome: Outcome) -> Outcome:
        return replace(outcome, note="; ".join(filter(None, (outcome.note, str(self.state.flagged)))))

    def collect(self, quarantine: Quarantine, gate: Gate) -> None:
        """Without the masters' values where they play no part, so that a price change leaves the quarantine alone."""
        shown = self.columns if self.judges_master_values else self.fact.stream
        quarantine.collect(gate.failures(), gate.staged.rows, key_text(self.table.key), row_text(shown))

    def shares(self, quarantine: Quarantine, gate: Gate) -> list[tuple[int, int]]:
        """Each read is judged by itself, however many of them this batch happens to take in."""
        if not (driver := self.fact.driver):
            return [(self.stage.count(quarantine.unjudged), self._rows_judged)]
        keys = sql(
            "SELECT DISTINCT {key} FROM {new} SEMI JOIN ({bad}) USING (_row)",
            new=gate.staged,
            key=self.key,
            bad=quarantine.unjudged,
        )
        if not self.stage.count(keys):
            return []
        key = self.states[driver].key
        by_read = sql(
            """SELECT COUNT(*), MAX(b.rows_judged) FROM (
                   SELECT MAX(o._batch) AS batch_id FROM {keys} AS k JOIN {ods} AS o ON {on} GROUP BY {key:o}
               ) AS bad JOIN meta_batch AS b ON b.batch_id = bad.batch_id GROUP BY b.batch_id""",
            keys=self.shared_as_source_keys(keys),
            ods=driver,
            on=matching(key, "o", "k"),
            key=key,
        )
        return [(bad, max(bad, rows or 0)) for bad, rows in self.warehouse.rows(by_read)]

    def audit_batch(self, candidate: Candidate) -> Iterator[Result]:
        new, bad = candidate.replacement.new, candidate.quarantine.bad
        return audit_fact_batch(self, new, bad, self.postponed, None if candidate.slice.is_whole else self._narrowed)

    def audit_published(self, since: int, trusted: int) -> Iterator[Result]:
        if self.state.last_batch > trusted:
            yield from audit_fact(self, trusted)

    def restatement(self, change: Change) -> Recorded | None:
        return FactRecorder(self, change, self.following.tree if self.following else None).record()

    def publish_more(self, batch: Batch, days: list[date]) -> None:
        ledger = self.session.ledger
        ledger.delete("meta_day", self.step.table, among("day", self.due))
        ledger.mark_days(self.step.table, self.postponed, None)
        super().publish_more(batch, days)
