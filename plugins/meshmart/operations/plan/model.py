"""What a plan says. These fields are also its JSON."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, PlainSerializer, computed_field

from meshmart.state.declared import SELECT

Verdict = Literal["no change", "changes", "would fail"]
Values = dict[str, str | None]
"""By column, as text. Those that are not known to be free of personal data are masked."""
Total = Annotated[Decimal, PlainSerializer(lambda total: f"{total:f}")]

_SHOWN_IN_ROWS = {
    *(SELECT, "checks", "audits", "bad_rows", "max_shrink", "enrich", "measures", "joins_change_rows", "covers"),
    *("void_days", "purge_hours", "outages", "event_time", "track", "ignore", "import", "valid", "collations"),
}
"""The fields of which an edit can do no more than give other rows, or fail."""


class Cause(BaseModel):
    kind: Literal["new", "edited", "redefined", "gone", "below", "pending"]
    of: list[str] = []
    """The edited fields, the tables above that change, or the inputs that it is behind."""

    @property
    def is_beyond_rows(self) -> bool:
        """Whether it is a change even where no row differs."""
        is_shown = self.kind != "edited" or all(name.split()[0] in _SHOWN_IN_ROWS for name in self.of)
        return self.kind in ("new", "gone") or not is_shown


class ColumnChanges(BaseModel):
    gained: dict[str, str] = {}
    lost: dict[str, str] = {}
    retyped: dict[str, tuple[str, str]] = {}


class ChangedRow(BaseModel):
    key: Values
    before: Values
    after: Values


class RowChanges(BaseModel):
    """Compared in the columns that the table has both before and after."""

    before: int
    after: int
    added: int = 0
    removed: int = 0
    changed: int = 0
    changed_by_column: dict[str, int] = {}
    added_examples: list[Values] = []
    removed_examples: list[Values] = []
    changed_examples: list[ChangedRow] = []


class Amount(BaseModel):
    before: Total | None
    """None for a new column."""
    after: Total


class QuarantineChanges(BaseModel):
    entering: int = 0
    leaving: int = 0
    examples: list[Values] = []
    """Of the rows that enter, each with its `_reasons`."""


class FailingCheck(BaseModel):
    name: str
    effect: Literal["block", "quarantine", "warn"]
    rows: int
    detail: str
    examples: list[Values] = []


class TablePlan(BaseModel):
    table: str
    causes: list[Cause] = []
    columns: ColumnChanges = ColumnChanges()
    rows: RowChanges | None = None
    """None where they are not predicted, or the step would fail."""
    amounts: dict[str, Amount] = {}
    quarantine: QuarantineChanges = QuarantineChanges()
    checks: list[FailingCheck] = []
    error: str | None = None
    held_back_by: str | None = None
    awaits: list[str] = []
    """The edited ODS tables at or above it. What they will read from the source is not predicted."""

    @property
    def fails(self) -> bool:
        return bool(self.error) or any(check.effect == "block" for check in self.checks)

    @property
    def has_other_rows(self) -> bool:
        rows = self.rows
        return self.columns != ColumnChanges() or bool(rows and (rows.added or rows.removed or rows.changed))

    @property
    def changes(self) -> bool:
        return (
            self.has_other_rows
            or bool(self.awaits or self.quarantine.entering or self.quarantine.leaving)
            or any(cause.is_beyond_rows for cause in self.causes)
        )


class ReportPlan(BaseModel):
    report: str
    reads: list[str] = []
    """Those of its tables that change."""
    error: str | None = None


class Plan(BaseModel):
    tables: list[TablePlan]
    reports: list[ReportPlan]
    errors: list[str] = []
    """Those of no one table or report."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if self.errors or any(one.fails for one in self.tables) or any(one.error for one in self.reports):
            return "would fail"
        return "changes" if any(one.changes for one in self.tables) else "no change"
