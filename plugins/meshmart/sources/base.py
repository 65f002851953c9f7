"""What every source hands to a landing.

Rows arrive as Arrow batches of text, so that a value that does not fit its type can be quarantined as it was.
Numbers are spelled `-1234.5`, dates `2017-09-07`, and times `2017-09-07 13:05:00.25`, followed by an offset
such as `+00:00` where the source knows the instant. Beside its own columns a batch from a file has LINE and
PROBLEM.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

import pyarrow as pa

from meshmart.core.column_types import ColumnType
from meshmart.core.errors import Quoted
from meshmart.core.suggestions import suggestion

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


@dataclass(frozen=True)
class Layout:
    columns: tuple[SourceColumn, ...]
    key: tuple[str, ...] = ()
    """The primary key, where the source has one."""
    is_from_rows: bool = False
    """Whether the names are those of a file's first row, which may be no header."""

    def hint(self, missing: str, may_quote: bool) -> str | Quoted:
        hint = suggestion(missing, (column.name for column in self.columns))
        return Quoted(hint, SEE_HEADER) if self.is_from_rows and not may_quote else hint


class Source(Protocol):
    """Made from its location, a URL or a path."""

    reader: ClassVar[str]
    """How its tables are loaded: a name in `meshmart.loads.reader.READERS`."""

    def place(self, root: Path) -> str:
        """What tells it from another source. It has no login, and nothing of the project's folder, which may move."""


Piece = Callable[[], Iterator[pa.RecordBatch]]


@dataclass(frozen=True)
class Extraction:
    schema: pa.Schema
    read: Piece
    split: Callable[[], Sequence[Piece]] = tuple
    """Many rows by ranges of their key, as pieces that other processes can read. Empty where that cannot be."""
