"""What is remembered of a polled table: when it was last searched for new rows, and which reads were no such search."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import Self

from pydantic import BaseModel

_KEPT_LAPSES = 12


class Lapse(BaseModel, frozen=True):
    """The time between two complete reads. The reads within it may lack rows that came after `since`."""

    since: datetime | None
    until: datetime | None = None


class Watch(BaseModel, frozen=True):
    complete_at: datetime | None = None
    """The stamp of the last read that looked for new rows everywhere."""
    lapses: tuple[Lapse, ...] = ()
    has_backlog: bool = False
    is_cursor_vetted: bool = False
    """False for a stored cursor that is the column's plain maximum, and so may be a stray value."""

    @property
    def is_lapsed(self) -> bool:
        return bool(self.lapses) and self.lapses[-1].until is None

    def fresh_as_of(self, stamp: datetime) -> datetime | None:
        """Up to when the table had every new row, after the read with this stamp."""
        for lapse in self.lapses:
            if (lapse.since or datetime.min) < stamp < (lapse.until or datetime.max):
                return lapse.since
        return stamp

    def after_complete_read(self, stamp: datetime) -> Self:
        lapses = self.lapses
        if self.is_lapsed:
            lapses = _thinned((*lapses[:-1], Lapse(since=lapses[-1].since, until=stamp)), stamp)
        return self.model_copy(update={"complete_at": stamp, "lapses": lapses})

    def after_partial_read(self, last_change: datetime | None) -> Self:
        if self.is_lapsed:
            return self
        return self.model_copy(update={"lapses": (*self.lapses, Lapse(since=self.complete_at or last_change))})


def _thinned(lapses: tuple[Lapse, ...], now: datetime) -> tuple[Lapse, ...]:
    """Joining two only understates freshness. Those are joined whose length matters least for their age."""
    if len(lapses) <= _KEPT_LAPSES:
        return lapses

    def loss(pair: tuple[Lapse, Lapse]) -> float:
        since, until = pair[0].since or datetime.min, pair[1].until or now
        return (until - since) / max(now - until, timedelta.resolution)

    first, second = min(pairwise(lapses), key=loss)
    return tuple(
        Lapse(since=first.since, until=second.until) if one is first else one for one in lapses if one is not second
    )
