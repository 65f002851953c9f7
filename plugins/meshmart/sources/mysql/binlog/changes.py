"""Gathers the changes of the tables asked for, out of row events and statements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from meshmart.sources.database import DatabaseTable
from meshmart.sources.mysql.binlog.rows import Row, RowDecoder
from meshmart.sources.mysql.binlog.statements import tables_changed
from meshmart.sources.mysql.binlog.table_map import Column, TableMap
from meshmart.sources.mysql.definitions import Cascade
from meshmart.sources.mysql.table import parts_of

OP = "_op"
"""Text: 'upsert' or 'delete'. A delete carries the old row."""
CHANGED_AT = "_changed_at"
"""In UTC and whole seconds: when the statement that made the change began."""

INSERT, UPDATE, DELETE = "insert", "update", "delete"


@dataclass
class Target:
    """A table that was asked for, as one table map describes it."""

    name: str
    places: list[int | None] | None
    """Where each of its columns is in a row image. None if the image has just these, in this order."""
    key: list[int]
    origin: str | None = None
    """Of a shard. It is the last column, which no row image has."""


@dataclass
class Mapped:
    """What the row events after one table map mean to us."""

    name: str
    decoder: RowDecoder | None = None
    targets: list[Target] = field(default_factory=list)
    cascades: list[tuple[str, Cascade]] = field(default_factory=list)


class Changes:
    def __init__(self, database: str, tables: Mapping[str, DatabaseTable], keys: Mapping[str, Sequence[str]]) -> None:
        self._database, self._tables, self._keys = database, tables, keys
        self._columns = {name: [column.name for column in table.layout.columns] for name, table in tables.items()}
        self._kept: dict[str, list[tuple[Row, str, int]]] = {name: [] for name in tables}
        self._pending: list[tuple[str, tuple[Row, str, int]]] = []
        self._parts = [(name, part) for name, table in tables.items() for part in parts_of(table)]
        self.count = 0
        self.unclear: set[str] = set()
        self.unclear_shards: set[tuple[str, str]] = set()

    def mapped(self, table_map: TableMap, columns_of: Callable[[TableMap], list[Column]], any_case: bool) -> Mapped:
        def is_mapped(database: str | None, table: str) -> bool:
            ours, its = (database or self._database, table), (table_map.database, table_map.table)
            return [*map(str.lower, ours)] == [*map(str.lower, its)] if any_case else ours == its

        mapped = Mapped(table_map.table)
        for name, part in self._parts:
            mapped.cascades += [(name, link) for link in part.cascades if is_mapped(link.database, link.parent)]
        parts = [(name, part) for name, part in self._parts if is_mapped(*part.place)]
        if not parts and not any(link.on_update for _, link in mapped.cascades):
            return mapped
        mapped.decoder = RowDecoder(columns_of(table_map), parts[0][1].native if parts else {})
        place = {column: n for n, column in enumerate(mapped.decoder.names)}
        for name, part in parts:
            columns = self._columns[name]
            if {"row_start", "row_end"} <= place.keys() - set(columns):
                raise ValueError("the table is WITH SYSTEM VERSIONING, so that its history is logged as rows")
            places = None if columns == mapped.decoder.names else [place.get(column) for column in columns]
            key = [columns.index(column.lower()) for column in self._keys.get(name) or columns]
            mapped.targets.append(Target(name, places, key, part.origin))
        return mapped

    def add(self, mapped: Mapped, action: str, images: list[Row], second: int) -> None:
        pending = self._pending
        for target in mapped.targets:
            name, places = target.name, target.places
            rows = images if places is None else [[None if n is None else row[n] for n in places] for row in images]
            if target.origin is not None:
                rows = [[*row[:-1], target.origin] for row in rows]
            if action != UPDATE:
                for row in rows:
                    pending.append((name, (row, "upsert" if action == INSERT else "delete", second)))
                continue
            for old, new in zip(rows[::2], rows[1::2], strict=True):
                if any(old[n] != new[n] for n in target.key):
                    pending.append((name, (old, "delete", second)))
                pending.append((name, (new, "upsert", second)))
        for name, link in mapped.cascades:
            if action == DELETE and link.on_delete:
                self.unclear.add(name)
            elif action == UPDATE and link.on_update and mapped.decoder:
                referred = [n for n, column in enumerate(mapped.decoder.names) if column in link.columns]
                if any(old[n] != new[n] for old, new in zip(images[::2], images[1::2], strict=True) for n in referred):
                    self.unclear.add(name)

    def add_statement(self, statement: bytes, default_database: str) -> None:
        by_database: dict[str | None, set[str]] = {}
        for _, part in self._parts:
            by_database.setdefault(part.place.database, set()).add(part.place.table)
        changed = {
            (database, table)
            for database, tables in by_database.items()
            for table in tables_changed(statement, default_database, database or self._database, tables)
        }
        for name, part in self._parts:
            if part.place in changed and part.origin is None:
                self.unclear.add(name)
            elif part.place in changed and part.origin is not None:
                self.unclear_shards.add((name, part.origin))

    def commit(self) -> None:
        for name, change in self._pending:
            self._kept[name].append(change)
        self.count += len(self._pending)
        self._pending.clear()

    def doubt_transaction(self) -> None:
        """Drops the open transaction's rows so far, which may never have held."""
        self.unclear.update(name for name, _ in self._pending)
        self._pending.clear()

    def doubt_all(self) -> None:
        self.unclear.update(self._tables)

    def tables(self) -> dict[str, pa.Table]:
        return {name: _table(self._columns[name], changes) for name, changes in self._kept.items()}


def _table(columns: list[str], changes: list[tuple[Row, str, int]]) -> pa.Table:
    rows = [row for row, _, _ in changes]
    arrays = [pa.array([row[n] for row in rows], pa.string()) for n in range(len(columns))]
    arrays.append(pa.array([op for _, op, _ in changes], pa.string()))
    arrays.append(pa.array([second * 1_000_000 for _, _, second in changes], pa.timestamp("us")))
    return pa.table(arrays, names=[*columns, OP, CHANGED_AT])
