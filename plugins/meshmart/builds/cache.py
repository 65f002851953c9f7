"""What builds keep from one batch to the next in one process. Any of it may be lost, at no cost but time."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Delta:
    """How a table's rows changed between two of its batches."""

    before: int
    after: int
    added: pa.Table
    removed: pa.Table


@dataclass
class BuildCache:
    most_rows: int
    """A larger change is not kept."""
    joins: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each fact, what the stage has prepared of its masters."""
    deltas: dict[str, Delta] = field(default_factory=dict)
