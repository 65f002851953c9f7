"""`source: orders_*` or `store_*.orders`: many source tables, the shards, that are read as one."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from meshmart.project.documents import Document

ORIGIN = "_shard"
"""The source column that says which shard a row is in: what the `*` stands for in that shard's name."""

_ShardNames = Annotated[
    tuple[Annotated[str, AfterValidator(str.lower)], ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]


def is_pattern(source: str | None) -> bool:
    return "*" in (source or "")


@dataclass(frozen=True)
class Pattern:
    """Each part may have one `*`. Any other character stands for itself, in either letter case."""

    database: str | None
    table: str

    @classmethod
    def parse(cls, source: str) -> "Pattern":
        *database, table = parts = source.split(".")
        if len(parts) > 2 or not all(parts) or any(part.count("*") > 1 for part in parts):
            raise ValueError(
                f"{source} is not a pattern. Write it like orders_* or store_*.orders, with one * in a name at most"
            )
        return cls(next(iter(database), None), table)

    def has_database(self, name: str) -> bool:
        return self.database is not None and _match(self.database, name) is not None

    def origin_of(self, database: str | None, table: str) -> str | None:
        """None for a table that does not match. `database` is None for the source's own."""
        if (database is None) != (self.database is None):
            return None
        of_database, of_table = _match(self.database or "", database or ""), _match(self.table, table)
        return ".".join(of_database.groups() + of_table.groups()) if of_database and of_table else None


def _match(part: str, name: str) -> re.Match[str] | None:
    return re.fullmatch("(.*)".join(map(re.escape, part.split("*"))), name, re.IGNORECASE)


class ShardRules(Document):
    skip: _ShardNames = ()
    """Tables that match the pattern and are no shards."""
    keep: _ShardNames = ()
    """Shards whose rows stay when they are missing from the source."""

    def verify(self, source: str | None) -> None:
        if not (source and is_pattern(source)):
            if self.skip or self.keep:
                raise ValueError("shards: `source` has no *, so the table has no shards. Remove this field")
            return
        try:
            pattern = Pattern.parse(source)
        except ValueError as error:
            raise ValueError(f"source: {error}") from None
        for name in (*self.skip, *self.keep):
            database, _, table = name.rpartition(".")
            if pattern.origin_of(database or None, table) is None:
                raise ValueError(f"shards: {name} does not match {source}. Give the shard's whole name")
