"""The one place that turns a DAG run into business dates."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from meshmart.airflow.refusals import day_in
from meshmart.core.business_time import Window
from meshmart.core.errors import MeshmartError

if TYPE_CHECKING:
    from airflow.sdk.types import DagRunProtocol


@dataclass(frozen=True)
class RunDates:
    window: Window
    as_of: date | None = None
    fired_at: datetime | None = None


def resolve_dates(dag_run: "DagRunProtocol", params: Mapping[str, Any], timezone: str) -> RunDates:
    """The form's dates win; a backfill has the day of its interval; any other run has all that is not yet loaded.

    The logical date is never used: by the kind of run it is the day itself, the day after, or missing.
    """
    first, last, as_of = (day_in(params, name) for name in ("from_date", "to_date", "as_of"))
    if dag_run.run_type == "backfill" and not (first or last):
        if dag_run.data_interval_start is None:
            raise MeshmartError("This backfill run has no data interval. Give it from_date and to_date.")
        first = last = dag_run.data_interval_start.astimezone(ZoneInfo(timezone)).date()
    # Only the run that the clock started may stamp its reads as the close of the day just ended.
    fired_at = dag_run.run_after if dag_run.run_type == "scheduled" else None
    return RunDates(Window(first, last), as_of, fired_at)
