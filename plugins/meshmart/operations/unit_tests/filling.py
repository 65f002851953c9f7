"""Fills in the columns that a given row leaves out, where NULL would not do."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import count

from meshmart.builds.history.placeholder import none_row, placeholder_row
from meshmart.core.business_time import DAY, END, Clock
from meshmart.core.column_types import Columns, ColumnType
from meshmart.operations.unit_tests.values import Row, Value
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.project.tables import SURE_SPAN, FactTable, SourceTable

_LONG_AGO = date(1901, 1, 1)


def identity_of(step: Step) -> tuple[str, ...]:
    """The columns by which a given row takes the place of an earlier one."""
    table = step.declaration
    if step.kind == "history":
        return (*table.key, "valid_from")
    if step.kind == "calendar":
        return ("calendar_date",)
    return table.source_key if isinstance(table, SourceTable) else table.key


def _plain(column: ColumnType, day: date, clock: Clock, number: int) -> Value:
    values: dict[str, Value] = {
        "text": str(number),
        "decimal": Decimal(number),
        "boolean": False,
        "date": day,
        "timestamp": clock.instant_of(datetime.combine(day, time(12))),
    }
    return values.get(column.kind, number)


def with_derived(step: Step, row: Row, columns: Columns, clock: Clock) -> Row:
    """Adds the dates and times that follow from those which the row has."""
    table, derived = step.declaration, Row()
    if step.kind == "history":
        start, end = row.get("start_date", _LONG_AGO), row.get("end_date")
        derived["valid_from"] = clock.start_of(start) if isinstance(start, date) else None
        if isinstance(end, date):
            derived["valid_to"] = END if end == END.date() else clock.start_of(end + DAY)
    elif isinstance(table, FactTable):
        event = row.get(table.event_time)
        local = clock.local_of(event) if isinstance(event, datetime) else event
        day = row.get(table.date_column, local.date() if isinstance(local, datetime) else local)
        if isinstance(day, date):
            derived = {table.event_time: _plain(columns[table.event_time], day, clock, 1), table.date_column: day}
            derived["date_key"] = day.year * 10_000 + day.month * 100 + day.day
        if isinstance(local, datetime):
            derived["time_key"] = int(f"{local:%H%M%S}")
    return derived | row


class Filler:
    """Of one table's rows. A key that is left out gets a number that is new, and not among the `stated` rows."""

    def __init__(self, step: Step, columns: Columns, stated: Sequence[Row], clock: Clock) -> None:
        self.step, self.columns, self.clock = step, columns, clock
        self.needed = {*step.never_null, *identity_of(step), *filter(None, [step.date_column])} & columns.keys()
        numbered = [name for name in identity_of(step) if columns[name].kind in ("text", "integer", "decimal")]
        self.serials = {name: self._unused(name, {row.get(name) for row in stated}) for name in numbered}

    def _unused(self, name: str, taken: set[Value]) -> Iterator[Value]:
        values = (_plain(self.columns[name], _LONG_AGO, self.clock, number) for number in count(1))
        return (value for value in values if value not in taken)

    def filled(self, row: Row, day: date) -> Row:
        plain = {name: _plain(self.columns[name], day, self.clock, 1) for name in self.needed}
        for name in [name for name in self.serials if name not in row][-1:]:
            plain[name] = next(self.serials[name])
        return with_derived(self.step, plain | row, self.columns, self.clock)


def as_history(project: Project, step: Step, rows: Sequence[Row], columns: Columns) -> list[Row]:
    """A version holds, for certain, until the next of its key. A master also has its placeholders."""
    key, clock, versions = step.declaration.key, project.clock, list[Row]()
    starts: dict[tuple[Value, ...], list[Value]] = {}
    for row in rows:
        starts.setdefault(tuple(row[name] for name in key), []).append(row["valid_from"])
    for number, row in enumerate(rows, 1):
        start = row["valid_from"]
        assert isinstance(start, datetime)
        of_key = starts[tuple(row[name] for name in key)]
        following = min((one for one in of_key if isinstance(one, datetime) and one > start), default=END)
        end = stated if isinstance(stated := row.get("valid_to"), datetime) else following
        derived: Row = {step.surrogate_key: number, "valid_to": end, "start_date": clock.day_of(start)}
        derived["end_date"] = END.date() if end == END else clock.day_of(end) - DAY
        versions.append(derived | dict(zip(SURE_SPAN, (start, end), strict=True)) | row)
    lookups = project.lookups_in(step.table)
    makers = [placeholder_row] * bool(lookups) + [none_row] * any(lookup.optional for lookup in lookups)
    return versions + [make(columns, key, step.surrogate_key) for make in makers]  # type: ignore[misc]
