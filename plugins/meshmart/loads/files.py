"""Lands the exports that a run owes a table."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.business_time import now, utc
from meshmart.core.column_types import DATE, TIMESTAMP, ColumnType
from meshmart.core.errors import BlockedError, SourceError
from meshmart.core.scratch import spool, text_schema
from meshmart.loads.drift import Plan, declared_sources
from meshmart.loads.kind import load_kind
from meshmart.loads.landing import Landing, declared_layout, load_fingerprint
from meshmart.loads.reader import Accept, Reader
from meshmart.loads.reads import Read
from meshmart.loads.stamps import Stamp, file_stamp, refuse_future_reads, refuse_leap
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable, SourceTable
from meshmart.sources.base import LINE, PROBLEM, Layout
from meshmart.sources.files import Export, FolderSource
from meshmart.state.ledger import LIVE
from meshmart.state.session import Outcome

_HAS_TIME = r"^\d{4}-\d\d-\d\d[ T].*[1-9Z+]"


class FileReader(Reader):
    source: FolderSource

    def layout(self, step: Step, table: SourceTable) -> Layout:
        exports = self.source.exports(step.source_table)
        if exports and not exports[-1].day:
            layout = self.source.layout(exports[-1], table.file, declared_sources(table).values())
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
        """One bad day does not keep the other days' files from landing."""
        outcomes: list[Outcome] = []
        failures: list[BlockedError | SourceError] = []
        refuse_future_reads(landing)
        for take in _file_reads(landing, self.source):
            try:
                outcomes.append(Outcome(landing.step.table, note=take) if isinstance(take, str) else accept(take()))
            except (BlockedError, SourceError) as failure:
                failures.append(failure)
        if failures:
            others = f" {len(failures) - 1} more of its exports failed too." if len(failures) > 1 else ""
            raise type(failures[0])(*failures[0].args, others)
        return outcomes


def _owed_exports(landing: Landing, source: FolderSource) -> list[Export]:
    today, window = landing.project.clock.day_of(now()), landing.request.window
    exports = source.exports(landing.step.source_table)
    owed = [one for one in exports if not one.day or (one.day in window and one.day <= today)]
    return owed if load_kind(landing.step.kind).keeps_history else owed[-1:]


def _file_reads(landing: Landing, source: FolderSource) -> Iterator[Callable[[], Read] | str]:
    """For each export, a way to read it, or why it is left."""
    with landing.ledger() as ledger:
        accepted, discarded = (ledger.reads(landing.step.table, status) for status in ("accepted", "discarded"))
    for export in _owed_exports(landing, source):
        stamp = file_stamp(landing, export.day)
        origin = stamp.origin
        digest, definition = export.digest(), load_fingerprint(landing.project, landing.step)
        earlier = [read for read in accepted if read.origin == origin][-1:]
        is_known = any((read.digest, read.fingerprint) == (digest, definition) for read in earlier)
        if origin == LIVE:
            is_known &= not load_kind(landing.step.kind).needs_every_read and earlier == accepted[-1:]
        if any((read.origin, read.digest) == (origin, digest) for read in discarded):
            yield f"{export.path.name} was discarded, and is left until it changes"
        elif not is_known or landing.request.full_refresh:
            yield partial(_read_file, landing, source, export, stamp, digest)


def _date_or_timestamp(source: FolderSource, export: Export, table: SourceTable, column: str) -> ColumnType:
    """Spreadsheets write a date as its midnight, or as a number."""
    for batch in source.read(export, table.file, {column: ColumnType("date or timestamp")}):
        if pc.any(pc.match_substring_regex(batch[column], _HAS_TIME)).as_py():
            return TIMESTAMP
    return DATE


def _file_plan(landing: Landing, source: FolderSource, export: Export, stamp: datetime) -> Plan:
    table, expected = landing.table, declared_sources(landing.table).values()
    layout = source.layout(export, table.file, expected)
    if not layout.columns:
        raise SourceError(f"{export.path} is empty: it has no header. Export it again.")
    try:
        return landing.plan(layout, stamp, partial(_date_or_timestamp, source, export, table))
    except SourceError as error:
        raise SourceError(f"{export.path}: ", *error.args) from None


def _read_file(landing: Landing, source: FolderSource, export: Export, stamp: Stamp, digest: str) -> Read:
    table, plan = landing.table, _file_plan(landing, source, export, stamp.at)
    schema = text_schema(plan.sources).append(pa.field(LINE, pa.int64())).append(pa.field(PROBLEM, pa.string()))
    rows = spool(landing.path, schema, source.read(export, table.file, plan.sources))
    if export.digest() != digest:
        raise SourceError(f"{export.path} changed while it was being read. Run again when it is complete.")
    if stamp.origin == LIVE:
        refuse_leap(landing, utc(datetime.fromtimestamp(export.path.stat().st_mtime, UTC)))
    is_whole = not (isinstance(table, ChangingTable) and table.exports == "changes")
    return Read(landing.path, rows, plan, stamp.at, stamp.origin, is_whole, digest, read_at=stamp.read_at)
