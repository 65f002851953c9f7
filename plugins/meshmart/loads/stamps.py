"""The moment that a read shows, and the guards against a clock that is wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from meshmart.core.business_time import DAY, TICK, Clock, now, utc
from meshmart.core.errors import ClockError
from meshmart.core.statements import among, sql
from meshmart.loads.landing import Landing
from meshmart.project.steps import Step
from meshmart.state.ledger import LIVE, Batch, Ledger

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseTable

_MIDNIGHT_GRACE = timedelta(minutes=15)
_FAR_APART = timedelta(minutes=30)
# Each change in a batch from the binlog takes a tick, so that stamps can run a little ahead of the clock.
_LEAD = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(days=45)
"""For how long a clock is believed that nothing else bears out."""


@dataclass(frozen=True)
class Stamp:
    at: datetime
    origin: str
    read_at: datetime | None = None
    """When the rows were really read, where that is later."""


def last_live_stamp(landing: Landing) -> datetime:
    with landing.ledger() as ledger:
        return _last_live(ledger, landing.step.table)


def _last_live(ledger: Ledger, table: str) -> datetime:
    read = ledger.last_read(table, among("origin", [LIVE]))
    return read.stamp if read and read.stamp else datetime.min


def file_stamp(landing: Landing, day: date | None) -> Stamp:
    return Stamp(landing.project.clock.close_of(day), str(day)) if day else _present(landing, now())


def database_stamp(landing: Landing, table: "DatabaseTable") -> Stamp:
    if moment := source_time(landing.step, table):
        return _present(landing, moment)
    refuse_leap(landing)
    return _present(landing, now())


def source_time(step: Step, table: "DatabaseTable") -> datetime | None:
    """By the source's clock, if it has one. That clock also wrote the rows' own times."""
    before, moment, after = now(), table.server_time(), now()
    if moment and not before - _FAR_APART <= moment <= after + _FAR_APART:
        raise ClockError(
            f"The clock of the source {step.connection} says {moment:%Y-%m-%d %H:%M} UTC, and this machine's says "
            f"{after:%Y-%m-%d %H:%M} UTC. Nothing was landed. Correct the one that is wrong, and run again."
        )
    return moment


def stopwatch() -> Callable[[], timedelta]:
    started = now()
    return lambda: now() - started


def future_reads(ledger: Ledger, table: str, clock: Clock, moment: datetime | None = None) -> list[Batch]:
    """A read for a day is stamped at its close, and may be taken as soon as the day has begun."""
    moment = moment or now()
    tonight = clock.close_of(clock.day_of(moment + _FAR_APART))
    later = ledger.reads(table, where=sql("stamp > {moment}", moment=moment + _LEAD))
    return [read for read in later if read.origin == LIVE or (read.stamp and read.stamp > tonight)]


def refuse_future_reads(landing: Landing, moment: datetime | None = None) -> None:
    """Whatever is read now would be taken for older than those, and never show."""
    table = landing.step.table
    with landing.ledger() as ledger:
        ahead = future_reads(ledger, table, landing.project.clock, moment := moment or now())
    if ahead:
        raise ClockError(
            f"{table}: the clock says {moment:%Y-%m-%d %H:%M:%S} UTC, but batch {ahead[0].batch_id} was read as "
            f"of {ahead[0].stamp:%Y-%m-%d %H:%M:%S}. Nothing was landed. If the clock is behind, correct it or wait. "
            f"If it was ahead then, `meshmart discard {ahead[0].batch_id}` retracts that read and all after it."
        )


def refuse_leap(landing: Landing, written_at: datetime = datetime.min) -> None:
    """For a source without a clock, where a long pause looks the same as a clock that has jumped ahead."""
    table = landing.step.table
    last_run = "SELECT MAX(started_at) FROM meta_run_log WHERE table_name = {table:value} AND status = 'done'"
    with landing.ledger() as ledger:
        ran_at = ledger.warehouse.value(sql(last_run, table=table))
    if ran_at and table not in landing.request.accept and (pause := now() - max(ran_at, written_at)) > LONGEST_PAUSE:
        raise ClockError(
            f"{table}: this machine's clock says {now():%Y-%m-%d}, which is {pause.days:,} days after the table "
            "was last loaded. Nothing was landed. If the clock is wrong, correct it. If it is right, go on with "
            f"`meshmart run --accept {table}` or in the trigger form."
        )


def _present(landing: Landing, moment: datetime) -> Stamp:
    clock, request = landing.project.clock, landing.request
    if request.as_of:
        return Stamp(clock.close_of(request.as_of), str(request.as_of))
    with landing.ledger() as ledger:
        last, latest = _last_live(ledger, landing.step.table), ledger.last_read(landing.step.table)
    if latest and latest.stamp and latest.stamp > moment:
        refuse_future_reads(landing, moment)
    midnight = clock.start_of(today := clock.day_of(moment))
    is_daily_run = request.fired_at is not None and abs(utc(request.fired_at) - midnight) <= _MIDNIGHT_GRACE
    if is_daily_run and moment - midnight <= _MIDNIGHT_GRACE and last < clock.close_of(today - DAY):
        return Stamp(clock.close_of(today - DAY), LIVE, moment)
    return Stamp(max(moment, last + TICK), LIVE)
