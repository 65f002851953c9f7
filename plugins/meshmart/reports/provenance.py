"""What the warehouse knows about the data behind a report: how fresh it is, and how sure."""

from dataclasses import dataclass
from datetime import datetime

from meshmart.core.statements import sql
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.reports import Report
from meshmart.project.steps import table_behind
from meshmart.state.status import TableStatus, oldest, table_statuses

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


class Origins:
    """Asks the warehouse once for all the reports of a folder."""

    def __init__(self, project: Project, warehouse: Warehouse) -> None:
        self._project, self._warehouse = project, warehouse
        self._statuses = {status.table: status for status in table_statuses(project, warehouse)}
        self._counts: dict[str, tuple[int, int, int]] = {}

    def of(self, report: Report) -> Provenance:
        inputs = {table_behind(name) for name in report.select.inputs} & self._statuses.keys()
        above = [s for table, s in self._statuses.items() if inputs & {table, *self._project.below(table)}]
        counts = [self._counted(status) for status in above if status.kind == "fact"]
        return Provenance(
            oldest({self._statuses[table].fresh_as_of for table in inputs}),
            any(status.pending or status.failure for status in above),
            Counts(*map(sum, zip(*counts, strict=True))) if counts else None,
        )

    def _counted(self, fact: TableStatus) -> tuple[int, int, int]:
        if fact.table not in self._counts:
            rows = self._warehouse.value(sql("SELECT COUNT(*) FROM {fact}", fact=fact.table))
            self._counts[fact.table] = rows, fact.flagged.assumed, fact.flagged.placeholder
        return self._counts[fact.table]
