"""Lands the exports that a run owes a table."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.business_time import now
from meshmart.core.column_types import DATE, TIMESTAMP, ColumnType
from meshmart.core.errors import BlockedError, SourceError
from meshmart.core.scratch import spool, text_schema
from meshmart.core.statements import sql
from meshmart.loads.drift import Plan, declared_sources, file_format
from meshmart.loads.file_history import check_folder, cut_reads, folder_of, written_at
from meshmart.loads.file_memory import Memory, forgetting, remembering
from meshmart.loads.kind import load_kind
from meshmart.loads.landing import Landing, declared_layout, load_fingerprint
from meshmart.loads.reader import Accept, Reader
from meshmart.loads.reads import FileFacts, Read
from meshmart.loads.stamps import Stamp, file_stamp, refuse_future_reads, refuse_leap
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable, SourceTable
from meshmart.sources.base import LINE, PROBLEM, Layout
from meshmart.sources.files import Export, FolderSource
from meshmart.sources.files.respelling import Findings
from meshmart.state.ledger import LIVE, Batch
from meshmart.state.session import Outcome
from meshmart.state.tables import LoadState

_HAS_TIME = r"^\d{4}-\d\d-\d\d[ T].*[1-9Z+]"


class FileReader(Reader):
    source: FolderSource

    def layout(self, step: Step, table: SourceTable) -> Layout:
        exports = self.source.exports(step.source_table)
        if exports and not exports[-1].day:
            layout = self.source.layout(exports[-1], file_format(table), declared_sources(table).values())
            if layout.columns:
                return layout
        # A dated export that lacks a column fails by itself, and leaves the other days to land.
        return declared_layout(table)

    def awaited(self, step: Step, day: date) -> str | None:
        folder, table = self.source.folder, step.source_table
        # The first file may bring its folder with it.
        has_begun = any(path.name.lower().partition(".")[0] == table.lower() for path in folder.glob("*"))
        if has_begun and any(export.day in (None, day) for export in self.source.exports(table)):
            return None
        return f"{folder / table / str(day)}.*"

    def land(self, landing: Landing, accept: Accept) -> list[Outcome]:
        outcomes = self.compare(landing, accept)
        here = folder_of(landing, self.source)
        if not outcomes and not landing.request.as_of:
            with landing.session() as session:
                state = session.ledger.state(session.table, LoadState)
                if state.last_batch and state.folder != here:
                    with session.warehouse.transaction():
                        session.ledger.save_state(session.table, state.model_copy(update={"folder": here}))
        return outcomes

    def compare(self, landing: Landing, accept: Accept) -> list[Outcome]:
        """One bad day does not keep the other days' files from landing."""
        outcomes: list[Outcome] = []
        failures: list[BlockedError | SourceError] = []
        refuse_future_reads(landing)
        for take in _Exports(landing, self.source).reads():
            try:
                outcomes.append(Outcome(landing.step.table, note=take) if isinstance(take, str) else accept(take()))
            except (BlockedError, SourceError) as failure:
                failures.append(failure)
        if failures:
            others = f" {len(failures) - 1} more of its exports failed too." if len(failures) > 1 else ""
            raise type(failures[0])(*failures[0].args, others)
        return outcomes


class _Exports:
    """A table's exports, beside the reads that had landed when the run began."""

    def __init__(self, landing: Landing, source: FolderSource) -> None:
        self.landing, self.source, self.table = landing, source, landing.table
        self.kind, self.memory = load_kind(landing.step.kind), Memory(landing, source)
        self.file, self.expected = file_format(self.table), declared_sources(self.table).values()
        self.window = self.table.window if isinstance(self.table, ChangingTable) else None
        with landing.ledger() as ledger:
            self.state = ledger.state(landing.step.table, LoadState)
            self.accepted = ledger.reads(landing.step.table)
            self.discarded = ledger.reads(landing.step.table, "discarded")

    def reads(self) -> Iterator[Callable[[], Read] | str]:
        """For each export, a way to read it, or why it is left."""
        landing = self.landing
        check_folder(landing, self.source, self.state, self.accepted)
        today, days = landing.project.clock.day_of(now()), landing.request.window
        exports = self.source.exports(landing.step.source_table)
        due = [one for one in exports if not one.day or (one.day in days and one.day <= today)]
        owed = set(due if self.kind.keeps_history else due[-1:])
        for export in exports:
            if export in owed:
                yield from self._reads_of(export)
            elif self._is_overtaken(export):
                yield partial(self._read, export, file_stamp(landing, export.day), export.digest())

    def _reads_of(self, export: Export) -> Iterator[Callable[[], Read] | str]:
        landing, digest = self.landing, export.digest()
        stamp = file_stamp(landing, export.day)
        origin, definition = stamp.origin, load_fingerprint(landing.project, landing.step)
        earlier = [read for read in self.accepted if read.origin == origin][-1:]
        is_known = any((read.digest, read.fingerprint) == (digest, definition) for read in earlier)
        if origin == LIVE:
            is_known &= not self.kind.needs_every_read and earlier == self.accepted[-1:]
        if any((read.origin, read.digest) == (origin, digest) for read in self.discarded):
            yield f"{export.path.name} was discarded, and is left until it changes"
        elif not is_known or landing.request.full_refresh or self._is_overtaken(export):
            cut = cut_reads(export, self.accepted, self.state.file_size) if origin == LIVE else []
            # The whole file takes the place of each read that was cut short.
            for read in cut if self.kind.keeps_history else ():
                assert read.stamp
                yield partial(self._read, export, Stamp(read.stamp, LIVE, read.read_at), digest, cut, read is cut[-1])
            if not cut or not self.kind.keeps_history or self.kind.needs_every_read:
                yield partial(self._read, export, stamp, digest, cut or earlier * (origin != LIVE))

    def _is_overtaken(self, export: Export) -> bool:
        """Which rows a rolling export deletes depends on the days before it, and one of those may have landed since."""
        own = [read for read in self.accepted if read.origin == str(export.day)][-1:] if self.window else []
        if not self.window or not own or not own[0].stamp:
            return False
        changed = sql(
            """table_name = {table:value} AND batch_id > {batch} AND rows_out > 0
               AND (stamp IS NULL OR (stamp < {stamp} AND stamp > {since}))""",
            table=self.landing.step.table,
            batch=own[0].batch_id,
            stamp=own[0].stamp,
            since=own[0].stamp - timedelta(2 * self.window.days + 7),
        )
        with self.landing.ledger() as ledger:
            return bool(ledger.batches(changed))

    def _date_or_timestamp(self, export: Export, column: str) -> ColumnType:
        """Spreadsheets write a date as its midnight, or as a number. The order of its parts makes no difference."""
        wanted, earlier = {column: ColumnType("date or timestamp")}, lambda *_: ["day-first"]
        for batch in self.source.read(export, self.file, wanted, self.expected, earlier):
            if pc.any(pc.match_substring_regex(batch[column], _HAS_TIME)).as_py():
                return TIMESTAMP
        return DATE

    def _plan(self, export: Export, stamp: datetime) -> Plan:
        layout = self.source.layout(export, self.file, self.expected)
        if not layout.columns:
            raise SourceError(f"{export.path} is empty: it has no header. Export it again.")
        try:
            return self.landing.plan(layout, stamp, partial(self._date_or_timestamp, export))
        except SourceError as error:
            raise SourceError(f"{export.path}: ", *error.args) from None

    def _read(
        self, export: Export, stamp: Stamp, digest: str, replaced: Sequence[Batch] = (), is_last: bool = True
    ) -> Read:
        landing, size, findings = self.landing, export.path.stat().st_size, Findings()
        plan = forgetting(self._plan(export, stamp.at), {read.digest for read in (*self.discarded, *replaced)})
        schema = text_schema(plan.sources).append(pa.field(LINE, pa.int64())).append(pa.field(PROBLEM, pa.string()))
        earlier = self.memory.earlier(plan, export)
        rows = spool(landing.path, schema, self.source.read(export, self.file, plan.sources, (), earlier, findings))
        if export.digest() != digest:
            raise SourceError(f"{export.path} changed while it was being read. Run again when it is complete.")
        if stamp.origin == LIVE:
            refuse_leap(landing, written_at(export))
        # Until the last cut read is replaced, a run after a crash has to know it by its size.
        size = size if is_last else self.state.file_size or size
        return Read(
            landing.path,
            rows,
            remembering(plan, findings, digest),
            stamp.at,
            stamp.origin,
            is_whole=not isinstance(self.table, ChangingTable) or self.table.exports == "whole",
            digest=digest,
            read_at=stamp.read_at,
            file=FileFacts(size, folder_of(landing, self.source), str(findings.left_out)),
        )
