"""What every source hands to a landing.

Rows arrive as Arrow batches of text, so that a value that does not fit its type can be quarantined as it was.
Numbers are spelled `-1234.5`, dates `2017-09-07`, and times `2017-09-07 13:05:00.25`, followed by an offset
such as `+00:00` where the source knows the instant. Beside its own columns a batch from a file has LINE and
PROBLEM.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

import pyarrow as pa

from meshmart.core.column_types import ColumnType
from meshmart.core.errors import Quoted
from meshmart.core.findings import Finding
from meshmart.core.suggestions import suggestion
from meshmart.project.tables import SourceTable

BATCH_ROWS = 65_536
SEE_HEADER = "Check that the file has a header line, and how that spells the names."

LINE = "_line"
"""int64: where the row starts in its file, or NULL where that is not known."""
PROBLEM = "_problem"
"""Text: NULL, or why the line could not be split into columns, with the line itself."""


@dataclass(frozen=True)
class SourceColumn:
    name: str
    """In lower case, without surrounding blanks."""
    type: ColumnType
    """A warehouse type that holds its values."""
    native: str = ""
    """The type as a database declares it, such as `varchar(30) collate utf8mb4_bin key`. Empty for a file."""
    is_strict: bool = False
    """Whether the source keeps it from holding anything but values of that type."""
    is_exact: bool = False
    """Whether it holds decimals, none of whose digits is a float's noise."""


@dataclass(frozen=True)
class ShardLayout:
    name: str
    origin: str
    natives: Mapping[str, str]
    """The type of each column that this shard has."""
    meanings: Mapping[str, str]
    """Likewise, as a word that is the same for types whose values can share a column."""


@dataclass(frozen=True)
class Layout:
    columns: tuple[SourceColumn, ...]
    key: tuple[str, ...] = ()
    """The primary key, where the source has one."""
    is_from_rows: bool = False
    """Whether the names are those of a file's first row, which may be no header."""
    is_partial: bool = False
    """Whether the user has grants on single columns, so that the table may have others."""
    shards: tuple[ShardLayout, ...] = ()
    """The tables that match, where the source's name is a pattern."""

    def hint(self, missing: str, may_quote: bool) -> str | Quoted:
        hint = suggestion(missing, (column.name for column in self.columns))
        hint += " This user may read only some of the table's columns, so look at its grants." * self.is_partial
        return Quoted(hint, SEE_HEADER) if self.is_from_rows and not may_quote else hint


@dataclass(frozen=True)
class SourceExamination:
    findings: list[Finding] = field(default_factory=list)
    place: str | None = None
    """Equal to a warehouse's if the two are one database."""
    has_binlog: bool = False
    """Whether it was asked for, and can be captured."""


@dataclass(frozen=True)
class Probe:
    """What a source offers for a table now."""

    holder: str
    """The table or the file that has these columns."""
    layout: Layout
    is_dated: bool = False
    """Whether it is one day's export, which may rightly lack a column that only later days have."""


class Source(Protocol):
    """Made from its location, a URL or a path."""

    reader: ClassVar[str]
    """How its tables are loaded: a name in `meshmart.loads.reader.READERS`."""

    def place(self, root: Path) -> str:
        """What tells it from another source. It has no login, and nothing of the project's folder, which may move."""

    def examine(self, subject: str, with_binlog: bool) -> SourceExamination:
        """For `check`: the connection, and what else holds for all of its tables."""

    def probe(self, name: str, table: SourceTable, with_position: bool) -> Probe | None:
        """For `check`: tries what a load would, on no rows. None for a table that has had no export yet."""


Piece = Callable[[], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class Extraction:
    schema: pa.Schema
    read: Piece
    split: Callable[[], Sequence[Piece]] = tuple
    """Many rows by ranges of their key, as pieces that other processes can read. Empty where that cannot be."""
