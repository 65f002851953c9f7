"""What the warehouse knows about the data behind a report: how fresh it is, and how sure."""

from dataclasses import dataclass
from datetime import datetime

from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.reports import Report
from meshmart.project.steps import table_behind
from meshmart.state.account import Account
from meshmart.state.status import TableStatus, count_rows, oldest, survey_of

COUNT_COLUMNS = ("sales", "assumed_sales", "placeholder_sales")


@dataclass(frozen=True)
class Counts:
    sales: int
    assumed: int
    placeholder: int


@dataclass(frozen=True)
class Provenance:
    fresh_as_of: datetime | None
    is_behind: bool
    """Newer data is blocked, or not yet built, somewhere above the report."""
    fact_counts: Counts | None
    """Of the whole of the facts above a report."""
    held_back_by: tuple[str, ...] = ()

    @property
    def warning(self) -> str:
        if not self.is_behind:
            return ""
        why = f"is held back by {', '.join(self.held_back_by)}" if self.held_back_by else "is still loading"
        return f"Some data {why}. These figures may lack the latest changes."


class Origins:
    """Asks the warehouse once for all the reports of a folder."""

    def __init__(self, project: Project, warehouse: Warehouse) -> None:
        self._warehouse, self._account = warehouse, Account(project, survey_of(project, warehouse))

    def of(self, report: Report) -> Provenance:
        statuses = self._account.tables
        inputs = {table_behind(name) for name in report.select.inputs} & statuses.keys()
        above = [statuses[table] for table in sorted(self._account.above(inputs))]
        counts = [self._counted(status) for status in above if status.kind == "fact"]
        held_by = tuple(self._account.held_reports.get(report.name, ()))
        return Provenance(
            oldest({statuses[table].fresh_as_of for table in inputs}),
            bool(held_by) or any(status.pending for status in above),
            Counts(*map(sum, zip(*counts, strict=True))) if counts else None,
            held_by,
        )

    def _counted(self, fact: TableStatus) -> tuple[int, int, int]:
        rows = count_rows(self._warehouse, fact.table) if fact.rows is None else fact.rows
        return rows, fact.flagged.assumed, fact.flagged.placeholder
