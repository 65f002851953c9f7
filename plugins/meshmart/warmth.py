"""What a live loop keeps from one batch to the next. Any of it may be lost, at no cost but time."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from datetime import datetime

    from meshmart.sources.binlog import Capture, Position
    from meshmart.sources.mysql import MySqlTable


@dataclass(frozen=True)
class Delta:
    """How a table's rows changed between two of its batches."""

    before: int
    after: int
    added: pa.Table
    removed: pa.Table


@dataclass
class LogRound:
    """The binlog up to one position. Tables that stand at the same place share one reading of it."""

    until: "Position"
    taken_at: "datetime"
    tables: dict[str, "MySqlTable"]
    captures: dict["Position", "Capture"] = field(default_factory=dict)


@dataclass
class Warmth:
    round: int = 0
    is_thorough: bool = True
    """Whether this round is one of the few that log every step, profile its batches and poll the dear way."""
    joins: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each fact, what the stage has prepared of its masters."""
    deltas: dict[str, Delta] = field(default_factory=dict)
    log_round: LogRound | None = None
