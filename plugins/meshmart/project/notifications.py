"""meshmart.yaml: who is told what, and how long records are kept."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from meshmart.project.documents import Document, Names

ADDRESS = r"[A-Za-z0-9._%+'=-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"
"""Narrower than the standard, so that an address can hold no second recipient, header or template."""


def checked_address(text: str) -> str:
    if not re.fullmatch(ADDRESS, text):
        raise ValueError(f"{text!r} is not one mail address. Write it as data-team@example.com")
    return text


Recipients = Annotated[
    tuple[Annotated[str, AfterValidator(checked_address)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given or []),
]


class Alerts(Document):
    to: Recipients = ()
    stale_after_hours: float = Field(default=26, gt=0, le=1_000_000)
    may_be_stale: Names = ()


class ReportMail(Document):
    to: Recipients = ()
    size_limit: ByteSize = Field(default=ByteSize(20_000_000), gt=0)
    """Of the attachments as they are sent, which is a third more than on disk."""


class Housekeeping(Document):
    keep_log_days: int = Field(default=90, ge=1, le=100_000)
    keep_report_days: int = Field(default=400, ge=1, le=100_000)
    """The default keeps the same month of last year."""
    keep_restatement_days: int = Field(default=400, ge=0, le=100_000)
    """0 records none."""
    restated_rows: int = Field(default=5_000, ge=1, le=100_000)
    """How many rows of one batch get a record of their own. The others are summed up by date."""
    min_free_disk: ByteSize = ByteSize(1 << 30)
