"""An event's table joined to its order's, as the stream reads them."""

from collections.abc import Mapping, Sequence

from meshmart.core.column_types import ColumnType
from meshmart.operations.add.star.schema import Landing, Reference, Table
from meshmart.operations.add.star.stream import Stream, quoted


def has_its_key(table: Table, landing: Landing) -> bool:
    return bool(table.key) and {landing.names.get(name) for name in table.key} == set(landing.declaration.key)


def is_declared(table: Table, reference: Reference, landings: Mapping[Table, Landing]) -> bool:
    """Whether the declarations have both of its ends."""
    parent, has_columns = landings.get(reference.parent), landings[table].names.keys() >= set(reference.columns)
    return bool(parent and has_columns and has_its_key(reference.parent, parent))


class Joined:
    def __init__(self, table: Table, path: Sequence[Reference], landings: Mapping[Table, Landing]) -> None:
        self.table, self.path, self.landings, self.stream = table, path, landings, Stream()
        letters = ["e", "o", *(f"o{at}" for at in range(2, len(path) + 1))]
        self.aliases = dict(zip([table, *(reference.parent for reference in path)], letters, strict=False))
        self._join()

    def _join(self) -> None:
        """A left join to a whole key keeps each row, and keeps it once."""
        aliases = self.aliases
        self.stream.clauses.append(f"FROM {quoted(self.landings[self.table].rows)} AS {aliases[self.table]}")
        for child, reference in zip(aliases, self.path, strict=False):
            parent, pairs = reference.parent, zip(reference.columns, reference.parent.key, strict=True)
            same = " AND ".join(f"{self.value(parent, b)} = {self.value(child, a)}" for a, b in pairs)
            self.stream.clauses.append(f"LEFT JOIN {quoted(self.landings[parent].rows)} AS {aliases[parent]} ON {same}")

    def value(self, table: Table, column: str) -> str:
        return f"{self.aliases[table]}.{quoted(self.landings[table].names[column])}"

    def type(self, table: Table, column: str) -> ColumnType:
        landing = self.landings[table]
        return landing.declaration.types[landing.names[column]]

    def is_personal(self, table: Table, column: str) -> bool:
        landing = self.landings[table]
        return landing.declaration.columns[landing.names[column]].personal

    def add(self, table: Table, column: str, value: str | None = None, type: ColumnType | None = None) -> str:
        name = self.landings[table].names[column]
        value, type = value or self.value(table, column), type or self.type(table, column)
        longer = f"{table.entity}_{name}"
        # The bare `status` of an order would pass for that of its line.
        is_vague = table is not self.table and table.words[column] in ("status", "status_id", "status_code")
        return self.stream.add(value, type, longer if is_vague else name, longer)
