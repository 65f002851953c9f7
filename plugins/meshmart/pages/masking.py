"""Takes personal values out of records: before they are written, and again when read, since marks can be added."""

import re

from meshmart.checks.quarantine import BROKEN_LINE
from meshmart.pages.records import BadRow, ColumnProfile, StepRecord
from meshmart.project.graph import Project
from meshmart.project.privacy import MASK, personal_columns, relations

WITHHELD_NOTE = "The message is withheld, because a column has been marked personal since."
UNKNOWN_NOTE = "The message is withheld, because a mistake hides which columns are personal."


class Masker:
    def __init__(self, project: Project) -> None:
        self.project, self._personal = project, personal_columns(project)

    def columns(self, table: str) -> set[str]:
        return self._personal.get(table, set())

    def hides(self, table: str, column: str) -> bool:
        return table not in self.project.steps or relations(self.project)[table].hides(column)

    def quotable(self, table: str) -> list[str]:
        """The personal columns whose values a step's messages could quote."""
        step = self.project.steps.get(table)
        return sorted({name for one in (table, *(step.upstream if step else ())) for name in self.columns(one)})

    def row(self, table: str, row: BadRow) -> BadRow:
        hidden = {name for name in row.values if name != BROKEN_LINE and self.hides(table, name)}
        if hidden or self.columns(table):
            # Nobody can tell which part of a broken line is the personal one.
            hidden.add(BROKEN_LINE)
        values = {name: MASK if name in hidden and text is not None else text for name, text in row.values.items()}
        step = self.project.steps.get(table)
        hides_key = row.key is not None and (not step or any(self.hides(table, name) for name in step.declaration.key))
        return row.model_copy(update={"values": values, "key": MASK if hides_key else row.key})

    def step(self, record: StepRecord) -> StepRecord:
        """Messages and checks were masked by the step itself, for the columns that were personal then."""
        record, quotable = record.model_copy(deep=True), self.quotable(record.table)
        marked_since, broken = set(quotable) - set(record.masked), self.project.broken.get(record.table)
        for batch in record.batches:
            batch.bad_rows = [self.row(record.table, row) for row in batch.bad_rows]
            for column in batch.profile:
                if self.hides(record.table, column.column_name):
                    _keep_only_counts(column)
            profiled = {column.column_name for column in batch.profile}
            undeclared = {name for name in profiled - self.columns(record.table) if self.hides(record.table, name)}
            for check in batch.checks:
                if (
                    check.detail
                    and (marked_since | undeclared).intersection(
                        re.findall(r"\w+", f"{check.check_name} {check.detail}")
                    )
                ) or (check.detail and broken):
                    check.detail = MASK
        for attempt in (record.latest, *record.earlier):
            if broken and attempt.note != broken.problem:
                attempt.note = UNKNOWN_NOTE
            elif marked_since and attempt.has_failed:
                attempt.note = WITHHELD_NOTE
        record.masked = quotable
        return record


def _keep_only_counts(column: ColumnProfile) -> None:
    column.minimum = column.maximum = column.mean = None
    column.commonest = []
    column.drift = "; ".join(part for part in column.drift.split("; ") if "mean" not in part)
