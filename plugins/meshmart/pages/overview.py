"""How the whole warehouse stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

from meshmart.core.business_time import DAY, now
from meshmart.pages.records import Freshness, Level, TableRecord
from meshmart.pages.run_report import Problem, RunReport, Verdict, counted, verdict_on
from meshmart.project.notifications import Alerts
from meshmart.project.steps import Step


@dataclass(frozen=True)
class TableRow:
    name: str
    step: Step | None
    """None for a layer's checkpoint."""
    record: TableRecord
    freshness: Freshness
    problems: Sequence[Problem]

    @property
    def state(self) -> tuple[Level, str]:
        for problem in self.problems:
            if problem.task == self.name:
                return "bad", "blocked" if problem.is_blocked else "failed"
        if any(self.name in problem.held_back for problem in self.problems):
            return "warn", "held back"
        if not self.record.trend:
            return "idle", "not run"
        if self.step and self.freshness.pending:
            return "busy", "pending"
        return "good", "current" if self.step else "passed"

    @property
    def usual_seconds(self) -> float:
        return median(point.seconds for point in self.record.trend)


@dataclass(frozen=True)
class Overview:
    warehouse: str
    alerts: Alerts
    rows: list[TableRow]
    problems: list[Problem]
    runs: list[RunReport]
    """Newest first."""

    @property
    def tables(self) -> list[TableRow]:
        return [row for row in self.rows if row.step]

    @property
    def last_step_at(self) -> datetime | None:
        return max((point.ended_at for row in self.rows for point in row.record.trend), default=None)

    @property
    def fresh_as_of(self) -> datetime | None:
        return min(filter(None, (row.freshness.fresh_as_of for row in self.tables)), default=None)

    @property
    def quarantined(self) -> int:
        return sum(row.record.quarantined for row in self.tables)

    @property
    def pending(self) -> int:
        return sum(bool(row.freshness.pending) for row in self.tables)

    @property
    def held_back(self) -> int:
        return sum(any(row.name in problem.held_back for problem in self.problems) for row in self.tables)

    @property
    def verdict(self) -> Verdict:
        if self.problems:
            return verdict_on(self.problems)
        if self.last_step_at is None:
            return Verdict("idle", "Empty", "Nothing has been loaded yet")
        if staleness := self._staleness(self.last_step_at):
            return Verdict("warn", "Stale", staleness)
        if self.pending:
            return Verdict(
                "busy", "Pending", f"Nothing has failed, and work waits for {counted(self.pending, 'table')}"
            )
        if self.quarantined:
            return Verdict(
                "warn", "Published", f"The data is in, except {counted(self.quarantined, 'quarantined row')}"
            )
        if warned := sum(point.level == "warn" for row in self.rows for point in row.record.trend[-1:]):
            return Verdict("warn", "Published", f"The data is in, with warnings on {counted(warned, 'table')}")
        return Verdict("good", "Good", "The data is in, and every check passed")

    def _staleness(self, last_step_at: datetime) -> str:
        limit = timedelta(hours=self.alerts.stale_after_hours)
        if (silence := now() - last_step_at) > limit:
            return f"Nothing has run for {counted(round(silence / timedelta(hours=1)), 'hour')}"
        for row in self.tables:
            is_watched = row.step and row.step.layer == "ods" and row.name not in self.alerts.may_be_stale
            # A day's export is stamped at midnight but made after it, and so waits a day for the next run.
            if is_watched and (stamp := row.freshness.fresh_as_of) and (age := now() - stamp) > limit + DAY:
                return f"{row.name} shows the source as it was {counted(age.days, 'day')} ago"
        return ""
