"""The sample of its rows that a failed check or audit keeps. Personal values are masked before it is stored."""

from collections.abc import Iterable, Mapping, Set

from pydantic import BaseModel

KEPT_ROWS = 20
LONGEST_VALUE = 200


def marks_of(tables: Iterable[str], personal: Mapping[str, Set[str]]) -> list[str]:
    return sorted(f"{table}.{name}" for table in tables for name in personal.get(table, ()))


class WrongRows(BaseModel):
    columns: list[str]
    rows: list[list[str | None]]
    tables: list[str]
    """Those that the check read."""
    marks: list[str]
    """Their personal columns at that time."""

    def is_masked_for(self, personal: Mapping[str, Set[str]]) -> bool:
        """False once a further column is marked, or a table is gone and nothing is known of its columns."""
        return personal.keys() >= set(self.tables) and set(marks_of(self.tables, personal)) <= set(self.marks)
