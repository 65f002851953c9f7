"""Business dates are in the shop's time zone. Instants are naive datetimes in UTC."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Sql, sql

TICK = timedelta(microseconds=1)
DAY = timedelta(days=1)
BEGINNING = datetime(1000, 1, 1)
END = datetime(9999, 12, 31)
FIRST_DAY, LAST_DAY = date(1001, 1, 1), date(9998, 12, 31)
"""Of business dates. The years around them are the ends of MySQL's calendar, and stand for "always" and "never"."""
_SHIFTED = (datetime(2, 1, 1), datetime(9999, 1, 1) - TICK)
"""Times outside these have no room to shift, and read the same in every zone."""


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
    """Its SQL goes to and from UTC by way of microseconds, which is twice as fast as a second `timezone`."""

    zone: str

    def _zone_at(self, moment: datetime) -> tzinfo:
        return ZoneInfo(self.zone) if _SHIFTED[0] <= moment <= _SHIFTED[1] else UTC

    def local_of(self, instant: datetime) -> datetime:
        return instant.replace(tzinfo=UTC).astimezone(self._zone_at(instant)).replace(tzinfo=None)

    def instant_of(self, local: datetime) -> datetime:
        return utc(local.replace(tzinfo=self._zone_at(local)))

    def day_of(self, instant: datetime) -> date:
        return self.local_of(instant).date()

    def start_of(self, day: date) -> datetime:
        return self.instant_of(datetime.combine(day, time()))

    def close_of(self, day: date) -> datetime:
        return datetime.max if day == date.max else self.start_of(day + DAY) - TICK

    def local(self, instant: Sql) -> Sql:
        """SQL for the wall-clock time of an instant."""
        if self.zone == "UTC":
            return instant
        return sql(
            "CASE WHEN ({instant}) BETWEEN {first} AND {last} "
            "THEN timezone({zone:value}, make_timestamptz(epoch_us({instant}))) ELSE {instant} END",
            zone=self.zone,
            instant=instant,
            first=_SHIFTED[0],
            last=_SHIFTED[1],
        )

    def instant(self, local: Sql) -> Sql:
        """SQL for the instant of a wall-clock time."""
        if self.zone == "UTC":
            return local
        return sql("make_timestamp(epoch_us(timezone({zone:value}, {local})))", zone=self.zone, local=local)
