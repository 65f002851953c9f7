"""Business dates are in the shop's time zone. Instants are naive datetimes in UTC."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from meshmart.errors import MeshmartError
from meshmart.statements import Sql, sql

TICK = timedelta(microseconds=1)
DAY = timedelta(days=1)
BEGINNING = datetime(1000, 1, 1)
END = datetime(9999, 12, 31)


@dataclass(frozen=True)
class Window:
    """Business dates, both ends included. A missing end is open."""

    first: date | None = None
    last: date | None = None

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise MeshmartError(f"The first date, {self.first}, is after the last date, {self.last}.")

    def __contains__(self, day: date) -> bool:
        return (self.first or date.min) <= day <= (self.last or date.max)


def utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def now() -> datetime:
    return utc(datetime.now(UTC))


@dataclass(frozen=True)
class Clock:
    zone: str

    def day_of(self, instant: datetime) -> date:
        return instant.replace(tzinfo=UTC).astimezone(ZoneInfo(self.zone)).date()

    def start_of(self, day: date) -> datetime:
        return utc(datetime.combine(day, time(), ZoneInfo(self.zone)))

    def close_of(self, day: date) -> datetime:
        return self.start_of(day + DAY) - TICK

    def local(self, instant: Sql) -> Sql:
        """SQL for the wall-clock time of an instant."""
        if self.zone == "UTC":
            return instant
        return sql("timezone({zone:value}, timezone('UTC', {instant}))", zone=self.zone, instant=instant)

    def instant(self, local: Sql) -> Sql:
        """SQL for the instant of a wall-clock time."""
        if self.zone == "UTC":
            return local
        return sql("timezone('UTC', timezone({zone:value}, {local}))", zone=self.zone, local=local)
