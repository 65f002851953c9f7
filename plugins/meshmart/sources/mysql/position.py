"""A place in a server's binlog."""

import re
from dataclasses import dataclass
from functools import total_ordering

from meshmart.core.errors import SourceError


class BinlogGap(SourceError):
    """The log does not go on from a position: it is purged, past the end, or of another server."""


@total_ordering
@dataclass(frozen=True)
class Position:
    file: str
    offset: int
    server: str
    """Identifies the server whose log this is. An order between two servers' positions means nothing."""

    @property
    def file_number(self) -> int:
        """The name does not sort as text: binlog.1000000 follows binlog.999999."""
        return int(self.file.rpartition(".")[2])

    def __lt__(self, other: "Position") -> bool:
        return (self.file_number, self.offset) < (other.file_number, other.offset)

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}@{self.server}"

    @classmethod
    def parse(cls, text: str) -> "Position":
        if not (match := re.fullmatch(r"(.+?\.\d+):(\d+)@(.*)", text)):
            raise SourceError(f"{text!r} is not a binlog position. The form is binlog.000001:4@server.")
        return cls(match[1], int(match[2]), match[3])
