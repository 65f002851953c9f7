"""The moment that a read shows."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from meshmart.business_time import DAY, TICK, now, utc
from meshmart.declarations.project import Step
from meshmart.run import Run
from meshmart.state.ledger import LIVE, Ledger
from meshmart.statements import among

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseSource, DatabaseTable

_MIDNIGHT_GRACE = timedelta(minutes=15)


@dataclass(frozen=True)
class Stamp:
    at: datetime
    origin: str
    read_at: datetime | None = None
    """When the rows were really read, where that is later."""


def last_live_stamp(run: Run, step: Step) -> datetime:
    with run.writing() as warehouse:
        read = Ledger(warehouse).last_read(step.table, among("origin", [LIVE]))
    return read.stamp if read and read.stamp else datetime.min


def file_stamp(run: Run, step: Step, day: date | None) -> Stamp:
    return Stamp(run.project.clock.close_of(day), str(day)) if day else _present(run, step, now())


def database_stamp(run: Run, step: Step, source: "DatabaseSource", table: "DatabaseTable") -> Stamp:
    return _present(run, step, now())


def _present(run: Run, step: Step, moment: datetime) -> Stamp:
    clock = run.project.clock
    if run.as_of:
        return Stamp(clock.close_of(run.as_of), str(run.as_of))
    last = last_live_stamp(run, step)
    midnight = clock.start_of(today := clock.day_of(moment))
    is_daily_run = run.fired_at is not None and abs(utc(run.fired_at) - midnight) <= _MIDNIGHT_GRACE
    if is_daily_run and moment - midnight <= _MIDNIGHT_GRACE and last < clock.close_of(today - DAY):
        return Stamp(clock.close_of(today - DAY), LIVE, moment)
    return Stamp(max(moment, last + TICK), LIVE)
