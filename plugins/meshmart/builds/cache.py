"""What builds keep from one batch to the next in one process. Any of it may be lost, at no cost but time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from meshmart.state.tables import TableState


@dataclass(frozen=True)
class Delta:
    """How a table's rows changed between two of its batches."""

    before: int
    after: int
    added: pa.Table
    removed: pa.Table


@dataclass(frozen=True)
class Analysis:
    """What has been worked out from a table's declaration, by name."""

    stored: object
    """The stored tables' columns that it holds for."""
    found: dict[object, Any] = field(default_factory=dict)


@dataclass
class BuildCache:
    """Serves one reading of a project."""

    most_rows: int
    """A larger change is not kept."""
    joins: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each fact, what the stage has prepared of its masters."""
    deltas: dict[str, Delta] = field(default_factory=dict)
    analyses: dict[str, Analysis] = field(default_factory=dict)

    def analysis(self, table: str, states: Mapping[str, TableState]) -> Analysis:
        stored = [(name, [*state.columns.items()], state.native_types) for name, state in states.items()]
        if table not in self.analyses or self.analyses[table].stored != stored:
            self.analyses[table] = Analysis(stored)
        return self.analyses[table]
