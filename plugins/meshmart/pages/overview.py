"""The account of the warehouse, with what the steps have published beside it."""

from dataclasses import dataclass
from statistics import median

from meshmart.pages.problems import Problem
from meshmart.pages.records import TableRecord
from meshmart.pages.run_report import RunReport
from meshmart.state.account import Account, Level, Verdict, verdict_on
from meshmart.state.status import TableStatus


@dataclass(frozen=True)
class TableRow:
    name: str
    record: TableRecord
    account: Account

    @property
    def status(self) -> TableStatus | None:
        """None for a layer's checkpoint."""
        return self.account.tables.get(self.name)

    @property
    def state(self) -> tuple[Level, str]:
        state = self.account.state_of(self.name)
        is_new = not (self.record.trend or (self.status and self.status.rows is not None))
        return ("idle", "not run") if is_new and state[0] in ("good", "busy") else state

    @property
    def usual_seconds(self) -> float:
        return median(point.seconds for point in self.record.trend)


@dataclass(frozen=True)
class Overview:
    account: Account
    rows: list[TableRow]
    problems: list[Problem]
    runs: list[RunReport]
    """Newest first."""

    @property
    def verdict(self) -> Verdict:
        if self.problems:
            return verdict_on(self.problems[0].headline, self.problems[0].is_blocked, len(self.account.stops) - 1)
        if self.account.survey.taken_at is None and any(row.record.trend for row in self.rows):
            return Verdict("idle", "Unknown", "The next step will say how the warehouse stands")
        return self.account.verdict
