"""What a warehouse's own catalogue says about a table and its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Comments:
    table: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Of those that have one."""

    def __bool__(self) -> bool:
        return bool(self.table or self.columns)

    def cut(self, table: int, column: int, spelled: Callable[[str], str] = str) -> "Comments":
        """To so many characters."""
        columns = {name: _cut(spelled(text), column) for name, text in self.columns.items()}
        return Comments(_cut(spelled(self.table), table), columns)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
