"""`kind: snapshot` keeps a copy for each day."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from meshmart.checks.draft import Draft
from meshmart.core.business_time import Clock, now
from meshmart.core.column_types import DATE, Columns
from meshmart.core.statements import TRUE, Sql, among, sql
from meshmart.engines import Shape
from meshmart.loads.kind import LoadKind, StagedRead
from meshmart.loads.kinds.copies import SUPERSEDED, CopyBatch, is_superseded
from meshmart.loads.reads import Read
from meshmart.loads.replacement import Replacement
from meshmart.project.readable import audit_columns
from meshmart.project.tables import SnapshotTable
from meshmart.state.ledger import EXPIRED, LIVE, Batch
from meshmart.state.session import Session
from meshmart.state.tables import LoadState

_LONGEST_GAP_DAYS = 7


class Snapshot(LoadKind):
    needs_every_read = True

    def shape(self, key: Sequence[str], columns: Columns, cursor: str | None = None) -> Shape:
        return Shape(columns | audit_columns("snapshot"), ["dt", *key] if key else [], [] if key else [["dt"]], "dt")

    def stage(self, session: Session, state: LoadState, read: Read) -> StagedRead | str:
        table, day, reads = session.step.declaration, session.clock.day_of(read.stamp), _reads_by_day(session)
        assert isinstance(table, SnapshotTable)
        if is_superseded(read, reads.get(day)):
            return SUPERSEDED
        origins = {one: earlier.origin for one, earlier in reads.items()} | {day: read.origin}
        expired = _last_expired(origins, table.keep_days) if table.keep_days else None
        if expired and day <= expired:
            return f"days up to {expired} are past keep_days"
        return _DayBatch(session, state, read, reads, expired)

    def count_of(self, session: Session, state: LoadState, stamp: datetime) -> Sql:
        day = session.clock.day_of(stamp)
        return sql("SELECT COUNT(*) FROM {table} WHERE dt = {day}", table=session.table, day=day)

    def stored_until(self, stamp: datetime, clock: Clock) -> Sql:
        return sql("dt <= {day}", day=clock.day_of(stamp))

    def remove_read(self, session: Session, state: LoadState, read: Batch, batch: Batch) -> None:
        self.remove_last_reads(session, state, [read], batch)

    def remove_last_reads(self, session: Session, state: LoadState, reads: Sequence[Batch], batch: Batch) -> None:
        _remove_days(session, sorted({session.clock.day_of(read.stamp) for read in reads if read.stamp}), batch)

    def lacking(self, session: Session) -> str:
        window, have = session.request.window, _reads_by_day(session)
        last = min(window.last or date.max, session.clock.day_of(now()))
        first = window.first or last
        missing = [day for n in range((last - first).days + 1) if (day := first + timedelta(n)) not in have]
        if not missing:
            return ""
        days = (
            ", ".join(map(str, missing))
            if len(missing) <= 5
            else f"{len(missing)} days from {missing[0]} to {missing[-1]}"
        )
        return f"no snapshot can be had for {days}: that takes a dated export, or --as-of on a restored backup"


class _DayBatch(CopyBatch):
    def __init__(
        self, session: Session, state: LoadState, read: Read, reads: dict[date, Batch], expired: date | None
    ) -> None:
        self.day, self.reads, self.expired = session.clock.day_of(read.stamp), reads, expired
        super().__init__(session, state, read, str(self.day), reads.get(self.day))

    def diff(self) -> int:
        columns, unit = self.state.columns | {"dt": DATE}, ["dt", *self.state.key]
        published = sql("{table} AS t WHERE dt = {day}", table=self.session.table, day=self.day)
        self.replacement = Replacement(self.session, columns, unit, published)
        dated = sql("SELECT *, {day} AS dt FROM ({good})", day=self.day, good=self.inspection.good)
        return self.replacement.compare(dated)

    def rows_before(self) -> Sql:
        previous = max((day for day in self.reads if day < self.day), default=None)
        if not previous or (self.holder and not self.is_rerun):
            return super().rows_before()
        kept = {name: self.replacement.columns[name] for name in self.state.key or ["dt"]}
        query = sql("SELECT {kept} FROM {table} WHERE dt = {day}", kept=kept, table=self.session.table, day=previous)
        return self.session.warehouse.pull(query, kept).rows

    def draft(self, name: str) -> Draft:
        stays = sql("dt > {day}", day=self.expired) if self.expired else TRUE
        return self.replacement.draft(self.batch.batch_id, stays)

    def write_rows(self, rows: int) -> None:
        super().write_rows(rows)
        ledger = self.session.ledger
        ledger.mark_days(self.session.table, [self.day] if rows else [], self.batch.batch_id)
        old = {day: one for day, one in self.reads.items() if self.expired and day <= self.expired}
        if old := {day: one for day, one in old.items() if one.note != EXPIRED}:
            expiring = sql("SELECT COUNT(*) FROM {table} WHERE {of}", table=self.session.table, of=among("dt", old))
            self.growth = self.replacement.growth - self.session.warehouse.value(expiring)
            _remove_days(self.session, list(old), self.batch)
            self.state.last_batch = self.batch.batch_id
        for one in old.values():
            one.note = EXPIRED
            ledger.save_batch(one)


def _reads_by_day(session: Session) -> dict[date, Batch]:
    return {session.clock.day_of(read.stamp): read for read in session.ledger.reads(session.table) if read.stamp}


def _remove_days(session: Session, days: Sequence[date], batch: Batch) -> None:
    session.warehouse.execute(sql("DELETE FROM {table} WHERE {of}", table=session.table, of=among("dt", days)))
    session.ledger.delete("meta_quarantine", session.table, among("scope", map(str, days)))
    session.ledger.mark_days(session.table, days, batch.batch_id)


def _last_expired(origins: dict[date, str | None], keep_days: int) -> date:
    """A day that only a clock names, long after the one before, counts once a further day has borne it out."""
    *earlier, newest = sorted(origins)
    gap = (newest - earlier[-1]).days if earlier else 0
    is_leap = origins[newest] == LIVE and gap > min(keep_days, _LONGEST_GAP_DAYS)
    return (earlier[-1] if is_leap else newest) - timedelta(keep_days)
