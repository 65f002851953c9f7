"""meshmart.yaml: what holds for the whole project."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from meshmart.declarations.documents import Document
from meshmart.declarations.notifications import Alerts, Housekeeping, ReportMail

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone. Use a name such as Pacific/Auckland") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]


class BadRows(Document):
    """A read is blocked when its new bad rows exceed both limits."""

    share: float = Field(default=0.05, ge=0, le=1)
    rows: int = Field(default=10, ge=0)


class Reconcile(Document):
    range_rows: int = Field(default=20_000, ge=1)
    daily_rows: int = Field(default=2_000_000, ge=2)


class Live(Document):
    capture: Literal["cursor", "binlog"] = "cursor"
    poll_seconds: float = Field(default=1, ge=0)
    batch_rows: int = Field(default=100_000, ge=1)
    watch_rows: int = Field(default=50_000, ge=1)
    shift_minutes: float = Field(default=60, gt=0)


class Settings(Document):
    timezone: Zone = "UTC"
    currency: str = ""
    weekend: tuple[Annotated[Weekday, BeforeValidator(lambda day: str(day).lower())], ...] = ("saturday", "sunday")
    holidays: str | None = None
    parallel_tasks: int = Field(default=4, ge=1)
    meshjoin_budget: ByteSize = Field(default=ByteSize(64 << 20), gt=0)
    stage_memory: ByteSize = Field(default=ByteSize(384 << 20), ge=128 << 20)
    bad_rows: BadRows = BadRows()
    reconcile: Reconcile = Reconcile()
    alerts: Alerts = Alerts()
    report_mail: ReportMail = ReportMail()
    housekeeping: Housekeeping = Housekeeping()
    live: Live = Live()
