"""Many tables of one snapshot, seen as one.

Each question is put to every shard, and the answers are added up. A UNION ALL would copy the rows to a temporary table
in the server, lose the indexes, and convert the values of shards whose types differ.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar, cast

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.sql.visitors import replacement_traverse

from meshmart.core.column_types import MAX_PRECISION, TEXT, ColumnType
from meshmart.core.errors import SourceError
from meshmart.project.shards import ORIGIN
from meshmart.sources.base import Layout, ShardLayout, SourceColumn
from meshmart.sources.database import Condition, DatabaseTable, Summary, decimal_for
from meshmart.sources.digests import together

Clause = TypeVar("Clause", bound=sa.ClauseElement)


class _ByShard(sa.ColumnClause[bool]):
    """Stands for another condition in each shard."""

    inherit_cache = True
    conditions: Mapping[str | None, Condition]


class ShardedTable(DatabaseTable):
    """Its `columns` belong to no table. A clause that has them is rewritten for each shard."""

    def __init__(self, pattern: str, shards: Mapping[str, DatabaseTable]) -> None:
        """`shards` is by origin, and has at least one."""
        self._shards = list(shards.values())
        first = self._shards[0]
        self.connection, self.table = first.connection, sa.table(pattern)
        holders: dict[str, list[DatabaseTable]] = {}
        for shard in self._shards:
            if ORIGIN in shard.columns:
                raise SourceError(f"{shard.name} has a column {ORIGIN}, which is the name of a row's shard. Rename it.")
            for name in shard.columns:
                holders.setdefault(name, []).append(shard)
        self.native = {name: having[0].native[name] for name, having in holders.items()} | {ORIGIN: sa.String()}
        self.columns = {name: sa.column(name) for name in self.native}
        self._names = {id(column): name for name, column in self.columns.items()}
        self.layout = _joint_layout(shards, holders)
        for origin, shard in shards.items():
            lacking = [name for name in self.native if name not in shard.columns]
            shard.origin = origin
            shard.native |= dict.fromkeys(lacking, sa.String())
            shard.columns |= dict.fromkeys(lacking, sa.null()) | {ORIGIN: sa.literal(origin)}
        # Writes clauses in the shards' dialect, on this table's columns.
        self._model = copy(first)
        self._model.columns, self._model.native = self.columns, self.native

    @property
    def parts(self) -> Sequence[DatabaseTable]:
        return self._shards

    def _in(self, shard: DatabaseTable, clause: Clause) -> Clause:
        def own(element: Any, **_: Any) -> Any:
            if isinstance(element, _ByShard):
                return sa.Grouping(self._in(shard, element.conditions.get(shard.origin, sa.false())))
            return shard.columns[name] if (name := self._names.get(id(element))) else None

        return cast(Clause, replacement_traverse(clause, {}, own))

    def by_part(self, conditions: Mapping[str | None, Condition]) -> Condition:
        chosen = _ByShard(ORIGIN)
        chosen.conditions = conditions
        return chosen

    def rows_of_parts(self, query: "sa.Select[*tuple[Any, ...]]", **options: Any) -> Iterator[Sequence[Any]]:
        for shard in self._shards:
            yield from shard.rows_of_parts(self._in(shard, query).select_from(shard.table), **options)

    def type_of(self, native: sa.types.TypeEngine[Any]) -> ColumnType:
        return self._model.type_of(native)

    def is_instant(self, column: str) -> bool:
        return self._model.is_instant(column)

    def server_time(self) -> datetime | None:
        return self._model.server_time()

    def value(self, column: str, text: str) -> sa.BindParameter[Any]:
        return self._model.value(column, text)

    def is_ordinary(self, column: str) -> Condition:
        return self._model.is_ordinary(column)

    def key_hash(self, columns: Sequence[str]) -> sa.ColumnElement[int] | None:
        """With the origin, so that a row that moves to another shard is found as soon as a new one."""
        return self._model.key_hash(list(dict.fromkeys([*columns, ORIGIN])))

    def leads_key(self, column: str) -> bool:
        return all(shard.leads_key(column) for shard in self._shards)

    def is_log_enough(self) -> bool:
        return all(shard.is_log_enough() for shard in self._shards)

    def count(self, where: Condition) -> int:
        return sum(shard.count(self._in(shard, where)) for shard in self._shards)

    def has_more_than(self, rows: int) -> bool:
        for shard in self._shards:
            some = sa.select(sa.literal(1)).select_from(shard.table).limit(rows + 1).subquery()
            rows -= self.connection.scalar(sa.select(sa.func.count()).select_from(some)) or 0
            if rows < 0:
                return True
        return False

    def cuts(self, column: str, where: Condition, rows: int, after: str | None = None) -> Iterator[str]:
        """Each shard is cut finely, and of those cuts, in their joint order, as many are passed over."""
        step = max(1, rows // len(self._shards))
        order: Any = Decimal if self.type_of(self.native[column]).is_number else str
        fine = (shard.cuts(column, self._in(shard, where), step, after) for shard in self._shards)
        passed = 0
        for cut in heapq.merge(*fine, key=order):
            passed += step
            if passed + step > rows and (after is None or order(cut) > order(after)):
                passed, after = 0, cut
                yield cut

    def checksum(self, columns: Sequence[str], where: Condition) -> tuple[int, str | None]:
        counts, sums = zip(*(shard.checksum(columns, self._in(shard, where)) for shard in self._shards), strict=True)
        return sum(counts), None if None in sums else str(sum(map(int, sums)))

    def checksums(
        self, columns: Sequence[str], where: Condition, by: sa.ColumnElement[int]
    ) -> dict[int, Summary] | None:
        groups: dict[int, list[Summary]] = {}
        for shard in self._shards:
            if (found := shard.checksums(columns, self._in(shard, where), self._in(shard, by))) is None:
                return None
            for group, summary in found.items():
                groups.setdefault(group, []).append(summary)
        return {group: together(summaries) for group, summaries in groups.items()}

    def digest(self, columns: Sequence[str], where: Condition, keys: sa.ColumnElement[int] | None) -> Summary | None:
        summaries = []
        for shard in self._shards:
            own_keys = None if keys is None else self._in(shard, keys)
            if (found := shard.digest(columns, self._in(shard, where), own_keys)) is None:
                return None
            summaries.append(found)
        return together(summaries)

    def read(self, columns: Sequence[str], where: Condition) -> Iterator[pa.RecordBatch]:
        for shard in self._shards:
            yield from shard.read(columns, self._in(shard, where))


def _joint_layout(shards: Mapping[str, DatabaseTable], holders: Mapping[str, Sequence[DatabaseTable]]) -> Layout:
    own = {shard: {column.name: column for column in shard.layout.columns} for shard in shards.values()}
    columns = [_joint_column([own[shard][name] for shard in having]) for name, having in holders.items()]
    key, *other_keys = {shard.layout.key for shard in own}
    return Layout(
        (*columns, SourceColumn(ORIGIN, TEXT)),
        (ORIGIN, *key) if key and not other_keys else (),
        is_partial=any(shard.layout.is_partial for shard in own),
        shards=tuple(
            ShardLayout(
                shard.name,
                origin,
                {name: column.native for name, column in own[shard].items()},
                {name: _meaning(shard, column) for name, column in own[shard].items()},
            )
            for origin, shard in shards.items()
        ),
    )


def _meaning(shard: DatabaseTable, column: SourceColumn) -> str:
    if isinstance(shard.native[column.name], sa.types._Binary):
        return "bytes"
    if shard.is_instant(column.name):
        return "instant"
    return "decimal" if column.type.kind == "integer" else column.type.kind


def _joint_column(columns: Sequence[SourceColumn]) -> SourceColumn:
    types = {column.type for column in columns}
    if len(types) == 1:
        return columns[0]
    is_exact = {type.kind for type in types} <= {"integer", "decimal"}
    holding = decimal_for(MAX_PRECISION, max(type.scale for type in types)) if is_exact else TEXT
    return replace(columns[0], type=holding, is_strict=False)
