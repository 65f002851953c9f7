"""Up to when an ODS table has every new row of its source. A poll that looks only at part of it leaves a gap."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import Self

from pydantic import AliasChoices, BaseModel, Field

_KEPT_GAPS = 12


class Gap(BaseModel, frozen=True):
    """The time between two complete reads. The reads within it may lack rows that came after `since`."""

    since: datetime | None
    until: datetime | None = None


class Watermark(BaseModel, frozen=True):
    complete_at: datetime | None = None
    """The stamp of the last read that looked for new rows everywhere."""
    gaps: tuple[Gap, ...] = Field(default=(), validation_alias=AliasChoices("gaps", "lapses"))
    has_backlog: bool = False
    is_cursor_vetted: bool = False
    """False for a stored cursor that is the column's plain maximum, and so may be a stray value."""

    @property
    def is_in_gap(self) -> bool:
        return bool(self.gaps) and self.gaps[-1].until is None

    def fresh_as_of(self, stamp: datetime) -> datetime | None:
        """Up to when the table had every new row, after the read with this stamp."""
        for gap in self.gaps:
            if (gap.since or datetime.min) < stamp < (gap.until or datetime.max):
                return gap.since
        return stamp

    def after_complete_read(self, stamp: datetime) -> Self:
        gaps = self.gaps
        if self.is_in_gap:
            gaps = _thinned((*gaps[:-1], Gap(since=gaps[-1].since, until=stamp)), stamp)
        return self.model_copy(update={"complete_at": stamp, "gaps": gaps})

    def after_partial_read(self, last_change: datetime | None) -> Self:
        if self.is_in_gap:
            return self
        return self.model_copy(update={"gaps": (*self.gaps, Gap(since=self.complete_at or last_change))})


def _thinned(gaps: tuple[Gap, ...], now: datetime) -> tuple[Gap, ...]:
    """Joining two only understates freshness. Those are joined whose length matters least for their age."""
    if len(gaps) <= _KEPT_GAPS:
        return gaps

    def loss(pair: tuple[Gap, Gap]) -> float:
        since, until = pair[0].since or datetime.min, pair[1].until or now
        return (until - since) / max(now - until, timedelta.resolution)

    first, second = min(pairwise(gaps), key=loss)
    return tuple(
        Gap(since=first.since, until=second.until) if one is first else one for one in gaps if one is not second
    )
