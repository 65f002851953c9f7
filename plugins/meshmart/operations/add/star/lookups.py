"""The masters of a fact, and their masters in turn."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Any

from meshmart.core.column_types import DOUBLE, ColumnType
from meshmart.operations.add.star import meanings
from meshmart.operations.add.star.events import numbers_of
from meshmart.operations.add.star.joins import Joined, is_declared
from meshmart.operations.add.star.names import endings
from meshmart.operations.add.star.schema import Reference, Table
from meshmart.operations.add.star.stream import EXACT, cast, quoted
from meshmart.project.tables import ZipperTable

_MOST_LOOKUPS = 12
"""Each costs time in every run, so masters of masters are followed only up to this many in all."""


@dataclass(frozen=True)
class _Lookup:
    table: Table
    by: list[str]
    role: str
    is_optional: bool
    root: str = ""
    """For a master's master, the role of the first of them."""


class Lookups:
    def __init__(self, rows: Joined, needs_price: bool) -> None:
        self.rows, self.landings, self.stream, self._needs_price = rows, rows.landings, rows.stream, needs_price
        self.enrich: list[dict[str, Any]] = []
        self.notes: list[str] = []
        self.price: tuple[str, str] | None = None
        """A master's price as a measure reads it, and where it is in the source."""
        self._look_up_masters()

    def _is_master(self, table: Table, reference: Reference) -> bool:
        return is_declared(table, reference, self.landings) and bool(self.landings[reference.parent].history)

    def _pairs(self, reference: Reference) -> list[tuple[str, ColumnType]]:
        """Its columns in the order of the master's declared key, each with the type that it has there."""
        master = self.landings[reference.parent]
        ours = {master.names[theirs]: one for one, theirs in zip(reference.columns, reference.parent.key, strict=True)}
        return [(ours[name], master.declaration.types[name]) for name in master.declaration.key]

    def _by(self, table: Table, reference: Reference) -> list[str]:
        names = []
        for column, type in self._pairs(reference):
            plain = self.rows.value(table, column)
            value = f"NULLIF({plain}, 0)" if reference.zero_is_none else plain
            value = value if _are_alike(self.rows.type(table, column), type) else cast(value, type)
            name = self.rows.add(table, column)
            names.append(name if value == plain else self.stream.add(value, type, f"{name}_lookup"))
        return names

    def _look_up_masters(self) -> None:
        waiting: deque[_Lookup] = deque()
        for at, table in enumerate(self.rows.aliases):
            nearer = [*self.rows.aliases, *(lookup.table for lookup in waiting)]
            for one in [one for one in table.references if one.parent not in nearer]:
                if self._is_master(table, one):
                    is_optional = any(step.is_optional for step in (*self.rows.path[:at], one))
                    waiting.append(_Lookup(one.parent, self._by(table, one), _role(table, one), is_optional))
                elif one.parent in self.landings:
                    is_copy = self.landings[one.parent].declaration.kind in ("full", "snapshot")
                    self.notes += [f"{one.parent.name} is not looked up, since it is no zipper"] * is_copy
        reached = [*self.rows.aliases, *(lookup.table for lookup in waiting)]
        while waiting:
            lookup = waiting.popleft()
            master, take = self.landings[lookup.table], self._attributes(lookup)
            for one in lookup.table.references:
                if one.parent not in reached and len(reached) <= _MOST_LOOKUPS and self._can_follow(lookup.table, one):
                    reached.append(one.parent)
                    root, columns = lookup.root or lookup.role, [master.names[name] for name, _ in self._pairs(one)]
                    by = [self.stream.name(f"{root}_{name}") for name in columns]
                    take |= dict(zip(by, columns, strict=True))
                    role = f"{root}_{_role(lookup.table, one).removeprefix(f'{root}_')}"
                    waiting.append(_Lookup(one.parent, by, role, lookup.is_optional or one.is_optional, root))
            key = self.stream.name(f"{lookup.role}_key", f"{lookup.role}_version_key")
            fields = {
                "master": master.history,
                "by": lookup.by if len(lookup.by) > 1 else lookup.by[0],
                "take": take,
                "surrogate_key": key if key != master.surrogate_key else None,
                "optional": lookup.is_optional,
            }
            self.enrich.append({name: value for name, value in fields.items() if value})

    def _takeable(self, table: Table) -> list[str]:
        master = self.landings[table]
        assert isinstance(master.declaration, ZipperTable)
        tracked = master.declaration.tracked(master.declaration.columns)
        return [column for column, name in master.names.items() if name in tracked]

    def _can_follow(self, table: Table, reference: Reference) -> bool:
        """A taken column is looked up as it is."""
        if not self._is_master(table, reference) or reference.zero_is_none:
            return False
        takeable = self._takeable(table)
        return all(
            one in takeable and _are_alike(self.rows.type(table, one), type) for one, type in self._pairs(reference)
        )

    def _attributes(self, lookup: _Lookup) -> dict[str, str]:
        """The master's name, and its price if the event has a quantity and no money of its own."""
        table, names, take = lookup.table, self.landings[lookup.table].names, {}
        shown = [column for column in self._takeable(table) if not self.rows.is_personal(table, column)]
        texts = [column for column in shown if self.rows.type(table, column).kind == "text"]
        labels = [one for one in texts if meanings.LABEL.search(words := table.words[one]) or words == table.entity]
        # A person's title is no name.
        labels = [one for one in labels if table.words[one] != "title" or not meanings.PEOPLE.search(table.entity)]
        for column in sorted(labels, key=lambda one: not _is_own_name(table, one))[:1]:
            ending = "name" if _is_own_name(table, column) else table.words[column]
            take[self.stream.name(f"{lookup.role}_{ending}")] = names[column]
        prices = [one for one, role in numbers_of(table).items() if role == "price" and one in shown]
        prices = [one for one in prices if self.rows.type(table, one).is_number]
        if prices and self._needs_price and not self.price and not lookup.root:
            column = likeliest_price(table, prices)
            take[name := self.stream.name(f"{lookup.role}_price")] = names[column]
            value = cast(quoted(name), EXACT) if self.rows.type(table, column) == DOUBLE else quoted(name)
            self.price = (value, f"{table.name}.{column}")
        return take


def _role(table: Table, reference: Reference) -> str:
    """`billing_address_id` plays the role `billing_address`."""
    role = re.sub(r"_(id|no|nr|number|code|key)$|^id(_|$)", "", table.words[reference.columns[0]])
    is_the_key = [table.words[name] for name in reference.columns] == [
        reference.parent.words[name] for name in reference.parent.key
    ]
    has_role = role and len(reference.columns) == 1 and not (is_the_key and role == table.words[reference.columns[0]])
    return role if has_role else reference.parent.entity


def _are_alike(one: ColumnType, other: ColumnType) -> bool:
    return one == other or one.kind == other.kind == "text"


def _is_own_name(table: Table, column: str) -> bool:
    return meanings.LABEL.sub("", table.words[column]).replace("_", "") in ("", *endings(table.entity))


def likeliest_price(table: Table, prices: list[str]) -> str:
    return min(prices, key=lambda column: meanings.is_other_price(table.words[column]))
