"""What a warehouse knows of a table beyond its declaration."""

from collections.abc import Mapping
from typing import Protocol

from meshmart.core.column_types import Columns


class StoredTable(Protocol):
    @property
    def columns(self) -> Columns: ...

    @property
    def native_types(self) -> Mapping[str, str]:
        """How the source declared each column at the last read."""
