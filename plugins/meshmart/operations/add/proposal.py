"""What the user asks `add` for, and what a source proposes in answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from meshmart.core.column_types import Columns
from meshmart.project.file_format import FileFormat
from meshmart.project.settings import DAILY_FLOW, MAIN_SOURCE
from meshmart.sources import Source

PROPOSERS = {
    "files": "meshmart.operations.add.from_files:propose",
    "database": "meshmart.operations.add.from_database:propose",
}
"""By the name of a source's reader. Each is imported when it is first used."""


@dataclass(frozen=True)
class Wishes:
    table: str
    kind: str
    key: Sequence[str] = ()
    cursor: str | None = None
    connection: str = MAIN_SOURCE
    flow: str = DAILY_FLOW
    file: FileFormat = field(default_factory=FileFormat)
    exports: str | None = None
    window: str | None = None
    """The date column by which rows leave a rolling export."""
    texts: Sequence[str] = ()
    """Columns that are text, whatever they look like."""
    keyless: bool = False


@dataclass
class Proposal:
    """Columns go by the source's names."""

    types: Columns
    key: list[str]
    cursor: str | None
    names: dict[str, str] = field(default_factory=dict)
    """Better names for some columns."""
    found_as: Callable[[str, str], bool] = str.__eq__
    """Whether a run finds a column under a name, so that it needs no `from`."""
    stamped: Sequence[str] = ()
    """The columns that the source sets at each change."""
    collations: dict[str, str] = field(default_factory=dict)
    description: str = ""
    descriptions: dict[str, str] = field(default_factory=dict)
    """The source's own comments."""
    file: FileFormat = field(default_factory=FileFormat)
    exports: str | None = None
    window: dict[str, Any] | None = None
    first_rows: Sequence[dict[str, str | None]] = ()
    with_emails: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def proposal_of(source: Source, wishes: Wishes) -> Proposal:
    proposal: Proposal = resolve_name(PROPOSERS[source.reader])(source, wishes)
    return proposal
