"""meshmart.yaml: what holds for the whole project."""

import re
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from meshmart.project.documents import Document
from meshmart.project.notifications import Alerts, Housekeeping, ReportMail

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone. Use a name such as Pacific/Auckland") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]

MAIN_SOURCE = "main"
SETTINGS_FILE = "meshmart.yaml"
DAILY_FLOW = "warehouse_daily"
LOAD_FLOWS = (DAILY_FLOW, "events_daily", "inventory_sync", "store_status")
"""Those that have a DAG file of their own."""
OTHER_FLOWS = ("sales_live", "olap_reports", "sales_mining", "housekeeping")


def _word(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,47}", name := name.strip().lower()):
        raise ValueError(f"'{name}' cannot be a name here. Use a letter, then up to 47 letters, digits or underscores")
    return name


def _own_flow(name: str) -> str:
    if name in LOAD_FLOWS + OTHER_FLOWS:
        raise ValueError(f"{name} is one of meshmart's flows, and is set in dags/{name}.py. Choose another name")
    return name


def _without_password(location: str) -> str:
    if re.search(r"://[^/]*:.*@|[?&]\w*passw(or)?d=", location):
        raise ValueError("this file is no place for a password. Give this in a variable or a connection")
    return location


def _cron(schedule: str) -> str:
    from croniter import croniter

    if len(schedule.split()) != 5 or not croniter.is_valid(schedule):
        raise ValueError(f"'{schedule}' is not a cron schedule of five fields, such as '30 6 * * *'")
    return schedule


Word = Annotated[str, AfterValidator(_word)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_without_password)]


class Flow(Document):
    schedule: Annotated[str, AfterValidator(_cron)] | None = None
    """In the shop's time zone. Without one, the flow runs only when it is triggered."""
    description: str = ""


class BadRows(Document):
    """A read is blocked when its new bad rows exceed both limits."""

    share: float = Field(default=0.05, ge=0, le=1)
    rows: int = Field(default=10, ge=0)


class Reconcile(Document):
    range_rows: int = Field(default=20_000, ge=1)
    daily_rows: int = Field(default=2_000_000, ge=2)
    binlog_rows: int = Field(default=100_000, ge=1)


class Live(Document):
    capture: Literal["cursor", "binlog"] = "cursor"
    poll_seconds: float = Field(default=1, ge=0)
    batch_rows: int = Field(default=100_000, ge=1)
    watch_rows: int = Field(default=50_000, ge=1)
    shift_minutes: float = Field(default=60, gt=0)


class Parquet(Document):
    folder: Location | None = None
    """By default parquet/ in the project's storage."""
    personal: tuple[Annotated[str, AfterValidator(str.lower)], ...] = ()
    """The tables, or `table.column`s, whose personal values are published too."""


def _switched(value: object) -> object:
    return ({} if value else None) if isinstance(value, bool) else value


class Settings(Document):
    timezone: Zone = "UTC"
    currency: str = ""
    weekend: tuple[Annotated[Weekday, BeforeValidator(lambda day: str(day).lower())], ...] = ("saturday", "sunday")
    holidays: str | None = None
    sources: dict[Word, Location] = {}
    """Where each source is, unless a variable or an Airflow connection says so."""
    storage: Location | None = None
    """The folder or URL for pages, reports, served tables and the archive, unless a variable says so."""
    parquet: Annotated[Parquet | None, BeforeValidator(_switched, json_schema_input_type=Parquet | bool)] = None
    """Whether each run publishes DW and DM as Parquet files."""
    flows: dict[Annotated[Word, AfterValidator(_own_flow)], Flow] = {}
    parallel_tasks: int = Field(default=4, ge=1)
    meshjoin_budget: ByteSize = Field(default=ByteSize(64 << 20), gt=0)
    stage_memory: ByteSize = Field(default=ByteSize(384 << 20), ge=128 << 20)
    bad_rows: BadRows = BadRows()
    reconcile: Reconcile = Reconcile()
    alerts: Alerts = Alerts()
    report_mail: ReportMail = ReportMail()
    housekeeping: Housekeeping = Housekeeping()
    live: Live = Live()
