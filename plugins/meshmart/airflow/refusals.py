"""What a run's form may hold. The API server asks before it creates a run, and each task before it works."""

from collections.abc import Collection, Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

from meshmart.core.business_time import Clock, now, utc
from meshmart.core.errors import FormError, MeshmartError
from meshmart.core.suggestions import suggestion
from meshmart.project.graph import Project
from meshmart.project.reports import MAIL_TO
from meshmart.project.selection import selected_tables

_LABELS = {"from_date": "From", "to_date": "To", "as_of": "As of"}


def is_guarded(fields: Collection[str], tags: Collection[str]) -> bool:
    """A DAG of the user's own may take any `conf`, unless it has one of meshmart's forms."""
    return "meshmart" in tags or {*_LABELS} <= {*fields}


def check_form(project: Project, dag_id: str, fields: Collection[str], given: Mapping[str, Any]) -> None:
    for name in sorted(given.keys() - set(fields)):
        advice = suggestion(name, fields) if fields else "It takes none."
        raise FormError(f"{dag_id} has no field {name}. {advice}")
    first, last, as_of = (day_in(given, name) for name in _LABELS)
    if first and last and first > last:
        raise FormError(f"From, {first}, is after To, {last}.")
    for label, day in (("From", first), ("As of", as_of)):
        if day and day > project.clock.day_of(now()):
            raise FormError(f"{label}, {day}, has not begun yet in the shop's time zone, {project.settings.timezone}.")
    for report in project.reports.values() if MAIL_TO in fields else ():
        for name in (name for name, one in report.fields.parameters.items() if one.type == "date"):
            day_in(given, name)
    if {*_LABELS} <= {*fields}:
        selection_in(project, given, dag_id if dag_id in project.flows else None)


def selection_in(project: Project, form: Mapping[str, Any], flow: str | None = None) -> frozenset[str] | None:
    choices = form.get("select") or []
    if not isinstance(choices, list) or not all(isinstance(choice, str) for choice in choices):
        raise FormError('Only these tables (select) takes a list of names, such as ["+dm_sales"].')
    try:
        return selected_tables(project, filter(str.strip, choices), flow)
    except MeshmartError as error:
        raise FormError(str(error)) from None


def day_in(form: Mapping[str, Any], name: str) -> date | None:
    if (value := form.get(name)) in (None, ""):
        return None
    try:
        return date.fromisoformat(value.strip())
    except (AttributeError, ValueError):
        label = f"{_LABELS[name]} ({name})" if name in _LABELS else name
        raise FormError(f"{label} must be a date that exists, written like 2025-06-30, and not {value!r}.") from None


def backfill_span(clock: Clock, start: datetime, end: datetime) -> tuple[datetime, datetime]:
    """The instants, in UTC, of the shop's days that a backfill's user chose.

    Airflow's UI sends the start and end of days in the browser's zone, without naming it. Only the shop's zone and
    UTC can be told from an instant.
    """
    start, end = utc(start), utc(end)
    if start == clock.start_of(first := clock.day_of(start)):
        last = clock.day_of(end)
    elif start.time() == time():
        first, last = start.date(), end.date()
    else:
        raise FormError(
            f"This backfill starts at {clock.local_of(start):%Y-%m-%d %H:%M} in the shop's time zone, {clock.zone}, so "
            f"it could build other dates than you chose. Set Airflow's time zone, under User, to {clock.zone} or UTC, "
            "and start at 00:00. Or trigger a single run with From and To."
        )
    return clock.start_of(first), clock.start_of(last + timedelta(days=1)) - timedelta(seconds=1)
