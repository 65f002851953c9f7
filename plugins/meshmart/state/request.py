"""What a run was asked to do."""

from dataclasses import dataclass, field
from datetime import date, datetime

from meshmart.core.business_time import Window, now


@dataclass(frozen=True, kw_only=True)
class Request:
    run_id: str = field(default_factory=lambda: f"cli__{now().isoformat()}")
    flow: str | None = None
    """Whose tables the run works on; None for all."""
    window: Window = field(default_factory=Window)
    as_of: date | None = None
    accept: frozenset[str] = frozenset()
    """Tables whose guards are waived in this run."""
    fired_at: datetime | None = None
    """When the schedule started this run."""
    full_refresh: bool = False
    """Whether to read and compute everything again, and not only what is new. Only what differs is written."""
    meshjoin_budget: int | None = None
    load_id: str | None = None
    """Tells apart the passes of a run that makes many."""
    keeps_details: bool = True
    """Whether a batch that passes is stored with its check results and profiles."""
