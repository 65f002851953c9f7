"""Which dates make a weekend, whichever weekdays a shop calls one."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

WEEK = timedelta(7)


@dataclass(frozen=True)
class Weekend:
    first_weekday: int
    length: timedelta
    """From its first day to its last."""

    @classmethod
    def of(cls, weekdays: Collection[int]) -> "Weekend":
        """The shortest stretch that holds them all, so that Sunday and Monday are one weekend."""
        length, first = min((max((other - first) % 7 for other in weekdays), first) for first in weekdays)
        return cls(first, timedelta(length))

    def start_by(self, day: date) -> date:
        """The first day of the latest weekend that has begun."""
        return day - timedelta((day.weekday() - self.first_weekday) % 7)

    def whole_between(self, first: date, last: date) -> list[date]:
        """First days. The data may stop in the middle of its last day, so a weekend must end before that."""
        start = self.start_by(first - timedelta(1)) + WEEK
        weeks = (last - timedelta(1) - self.length - start) // WEEK + 1
        return [start + week * WEEK for week in range(weeks)]

    def spelled(self, start: date) -> str:
        return f"{start} to {start + self.length}" if self.length else str(start)
