"""Decides which reads a run owes a table, and takes each into a local file, without holding the warehouse's lock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.business_time import now
from meshmart.core.column_types import DATE, TIMESTAMP, ColumnType
from meshmart.core.errors import SourceError
from meshmart.core.fingerprints import fingerprint
from meshmart.core.scratch import spool, text_schema
from meshmart.loads.drift import Plan, declared_sources, plan_columns
from meshmart.loads.stamps import Stamp, file_stamp
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable, SourceTable
from meshmart.runtime.run import Run
from meshmart.sources.base import LINE, PROBLEM, Layout, SourceColumn
from meshmart.sources.files import Export, FolderSource
from meshmart.state.ledger import LIVE, Batch, Ledger, TableState

if TYPE_CHECKING:
    from meshmart.loads.database.queries import Ranged

_HAS_TIME = r"^\d{4}-\d\d-\d\d[ T].*[1-9Z+]"


@dataclass(frozen=True)
class Read:
    path: Path
    """Parquet: text columns under the source's names; from a file, also LINE and PROBLEM."""
    rows: int
    plan: Plan
    stamp: datetime
    origin: str
    is_whole: bool = True
    digest: str | None = None
    ranged: "Ranged | None" = None
    cursor: str | None = None
    checksum: str | None = None
    is_unchanged: bool = False
    """A poll that found ODS up to date, and so took no rows."""
    is_log: bool = False
    """Changes from the binlog, with `_op` and `_changed_at`."""
    position: str | None = None
    is_doubtful: bool = False
    is_complete: bool = True
    """Whether it has looked for new rows everywhere, so that the table is fresh as of its stamp."""
    has_backlog: bool = False
    read_at: datetime | None = None

    @property
    def is_everything(self) -> bool:
        """Whether it holds every row. A whole read by ranges leaves out those that are known to be unchanged."""
        return self.ranged.is_everything if self.ranged else self.is_whole


@dataclass(frozen=True)
class Landing:
    """A table's landing in one run. It holds the warehouse's lock only for each look at the state."""

    run: Run
    step: Step
    folder: Path

    def state(self) -> TableState:
        with self.run.writing() as warehouse:
            return Ledger(warehouse).state(self.step.table)

    def reads(self, status: str = "accepted") -> list[Batch]:
        with self.run.writing() as warehouse:
            return Ledger(warehouse).reads(self.step.table, status)

    @property
    def table(self) -> SourceTable:
        assert isinstance(self.step.declaration, SourceTable)
        return self.step.declaration

    @property
    def path(self) -> Path:
        return self.folder / "read.parquet"

    def plan(self, layout: Layout, stamp: datetime, seen_in: Callable[[str], ColumnType] | None = None) -> Plan:
        return plan_columns(
            self.step, self.state(), layout, stamp, seen_in=seen_in, accept=self.step.table in self.run.accept
        )


def declaration_print(run: Run, step: Step) -> str:
    """Changes when files and ranges that were landed would land differently now."""
    fields = {"key", "columns", "checks", "source", "timezone", "file", "omit", "cursor", "exports"}
    return fingerprint(step.declaration.model_dump(include=fields), run.project.settings.timezone)


def declared_layout(table: SourceTable) -> Layout:
    return Layout(tuple(SourceColumn(source, table.types[name]) for name, source in declared_sources(table).items()))


def owed_exports(run: Run, step: Step, source: FolderSource) -> list[Export]:
    today = run.project.clock.day_of(now())
    exports = [
        one for one in source.exports(step.source_table) if not one.day or (one.day in run.window and one.day <= today)
    ]
    return exports[-1:] if step.kind == "full" else exports


def file_reads(landing: Landing, source: FolderSource) -> Iterator[Callable[[], Read] | str]:
    """For each export, a way to read it, or why it is left."""
    accepted, discarded = landing.reads(), landing.reads("discarded")
    for export in owed_exports(landing.run, landing.step, source):
        stamp = file_stamp(landing.run, landing.step, export.day)
        origin = stamp.origin
        digest, definition = export.digest(), declaration_print(landing.run, landing.step)
        earlier = [read for read in accepted if read.origin == origin][-1:]
        is_known = any((read.digest, read.fingerprint) == (digest, definition) for read in earlier)
        if origin == LIVE:
            # A snapshot needs today's copy, and a zipper the knowledge that nothing had changed by now.
            is_known &= landing.step.kind in ("full", "incremental") and earlier == accepted[-1:]
        if any((read.origin, read.digest) == (origin, digest) for read in discarded):
            yield f"{export.path.name} was discarded, and is left until it changes"
        elif not is_known or landing.run.mode != "changes":
            yield partial(_read_file, landing, source, export, stamp, digest)


def _date_or_timestamp(source: FolderSource, export: Export, table: SourceTable, column: str) -> ColumnType:
    """Spreadsheets write a date as its midnight, or as a number."""
    for batch in source.read(export, table.file, {column: ColumnType("date or timestamp")}):
        if pc.any(pc.match_substring_regex(batch[column], _HAS_TIME)).as_py():
            return TIMESTAMP
    return DATE


def file_plan(landing: Landing, source: FolderSource, export: Export, stamp: datetime) -> Plan:
    table, expected = landing.table, declared_sources(landing.table).values()
    layout = source.layout(export, table.file, expected)
    if not layout.columns:
        raise SourceError(f"{export.path} is empty: it has no header. Export it again.")
    try:
        return landing.plan(layout, stamp, partial(_date_or_timestamp, source, export, table))
    except SourceError as error:
        raise SourceError(f"{export.path}: ", *error.args) from None


def _read_file(landing: Landing, source: FolderSource, export: Export, stamp: Stamp, digest: str) -> Read:
    table, plan = landing.table, file_plan(landing, source, export, stamp.at)
    schema = text_schema(plan.sources).append(pa.field(LINE, pa.int64())).append(pa.field(PROBLEM, pa.string()))
    rows = spool(landing.path, schema, source.read(export, table.file, plan.sources))
    if export.digest() != digest:
        raise SourceError(f"{export.path} changed while it was being read. Run again when it is complete.")
    is_whole = not (isinstance(table, ChangingTable) and table.exports == "changes")
    return Read(landing.path, rows, plan, stamp.at, stamp.origin, is_whole, digest, read_at=stamp.read_at)
