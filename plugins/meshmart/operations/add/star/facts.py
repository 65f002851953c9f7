"""Proposes the fact of a table of events: one row for each of its rows."""

import re
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from meshmart.core.business_time import FIRST_DAY, LAST_DAY
from meshmart.core.column_types import DATE, DOUBLE, ColumnType
from meshmart.operations.add.star import meanings
from meshmart.operations.add.star.events import Event, numbers_of
from meshmart.operations.add.star.names import endings
from meshmart.operations.add.star.schema import Landing, Reference, Table
from meshmart.operations.add.star.stream import Stream, cast, quoted
from meshmart.project.tables import ZipperTable

STAND_IN_DATE = "1970-01-01"
_EXACT = ColumnType("decimal", 18, 6)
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


def obstacle(event: Event, landings: Mapping[Table, Landing]) -> str | None:
    """Why there can be no fact."""
    if not event.is_mostly_dated:
        return f"{event.time} gives no date to {event.undated:,} of its {event.table.rows:,} rows"
    tables = [event.table, *(reference.parent for reference in event.path)]
    needed = [*(reference.columns for reference in event.path), (event.time,)]
    for table, columns in zip(tables, needed, strict=True):
        if not (landing := landings.get(table)) or not landing.declaration.key:
            return f"{table.name} is not declared with a key"
        has_key = _has_its_key(table, landing) or (table is event.table and landing.declaration.keyless)
        if not has_key or not landing.names.keys() >= set(columns):
            return f"{landing.name} is declared with another key, or without {', '.join(columns)}"
        if landing.declaration.kind == "snapshot":
            return f"{landing.name} is a snapshot, which has each row once a day"
    return None


def _has_its_key(table: Table, landing: Landing) -> bool:
    return bool(table.key) and {landing.names.get(name) for name in table.key} == set(landing.declaration.key)


def _role(table: Table, reference: Reference) -> str:
    """`billing_address_id` plays the role `billing_address`."""
    role = re.sub(r"_(id|no|nr|number|code|key)$|^id(_|$)", "", table.words[reference.columns[0]])
    is_the_key = [table.words[name] for name in reference.columns] == [
        reference.parent.words[name] for name in reference.parent.key
    ]
    has_role = role and len(reference.columns) == 1 and not (is_the_key and role == table.words[reference.columns[0]])
    return role if has_role else reference.parent.entity


class Fact:
    def __init__(self, event: Event, events: Collection[Table], landings: Mapping[Table, Landing]) -> None:
        self.event, self.landings, self.table = event, landings, event.table
        self._names, self._declared = landings[self.table].names, landings[self.table].declaration
        self.stream, self.notes = Stream(), list[str]()
        self.enrich: list[dict[str, Any]] = []
        self.measures: dict[str, str] = {}
        self.sums: list[str] = []
        self.currency: str | None = None
        self._master_price: tuple[str, str] | None = None
        self.path = event.path or self._orders(events)[:1]
        tables = [self.table, *(reference.parent for reference in self.path)]
        letters = ["l" if event.path else "e", "o", *(f"o{at}" for at in range(2, len(tables)))]
        self.aliases = dict(zip(tables, letters, strict=False))
        self._join()
        alias, types = self.aliases[self.table], self._declared.types
        self.key = [self.stream.add(f"{alias}.{quoted(name)}", types[name], name) for name in self._declared.key]
        own = self._add_own_columns()
        self.event_time = self._add_time()
        self._add_traits()
        self.date_column = self.stream.name("event_date", "business_date")
        self._numbers = {name: role for name, role in numbers_of(self.table).items() if name in own}
        self._look_up_masters()
        self._add_measures(own)

    def fields(self, stream_file: str) -> dict[str, Any]:
        fields = {
            "kind": "fact",
            "description": f"One row for each row of {self.table.name}.",
            "key": self.key,
            "stream": stream_file,
            "event_time": self.event_time,
            "date_column": self.date_column,
            "enrich": self.enrich,
            "measures": self.measures,
        }
        return {name: value for name, value in fields.items() if value}

    def _orders(self, events: Collection[Table]) -> tuple[Reference, ...]:
        """A payment has its own time, but its customer and its currency may be on its order."""
        found = (one for one in self.table.references if one.parent in events and one.parent is not self.table)
        joinable = (one for one in found if self._is_declared(self.table, one) and not one.zero_is_none)
        return tuple(one for one in joinable if self.landings[one.parent].declaration.kind == "incremental")

    def _join(self) -> None:
        """A left join to a whole key keeps each row, and keeps it once."""
        aliases = self.aliases
        self.stream.clauses.append(f"FROM {quoted(self.landings[self.table].rows)} AS {aliases[self.table]}")
        for child, reference in zip(aliases, self.path, strict=False):
            parent, pairs = reference.parent, zip(reference.columns, reference.parent.key, strict=True)
            same = " AND ".join(f"{self._value(parent, b)} = {self._value(child, a)}" for a, b in pairs)
            self.stream.clauses.append(f"LEFT JOIN {quoted(self.landings[parent].rows)} AS {aliases[parent]} ON {same}")

    def _value(self, table: Table, column: str) -> str:
        return f"{self.aliases[table]}.{quoted(self.landings[table].names[column])}"

    def _type(self, table: Table, column: str) -> ColumnType:
        landing = self.landings[table]
        return landing.declaration.types[landing.names[column]]

    def _is_personal(self, table: Table, column: str) -> bool:
        landing = self.landings[table]
        return landing.declaration.columns[landing.names[column]].personal

    def _add(self, table: Table, column: str, value: str | None = None, type: ColumnType | None = None) -> str:
        name = self.landings[table].names[column]
        value, type = value or self._value(table, column), type or self._type(table, column)
        longer = f"{table.entity}_{name}"
        # The bare `status` of an order would pass for that of its line.
        is_vague = table is not self.table and table.words[column] in ("status", "status_id", "status_code")
        return self.stream.add(value, type, longer if is_vague else name, longer)

    def _add_own_columns(self) -> dict[str, str]:
        """Without what is personal or prose, and without the cursor, whose change would rewrite the fact."""
        table, numbers, own = self.table, numbers_of(self.table), {}
        for column, name in self._names.items():
            is_needed = column in (*table.key, *table.referring, *numbers)
            is_unwanted = self._is_personal(table, column) or meanings.PROSE.search(table.words[column])
            is_time = not self.event.path and column == self.event.time and column not in table.key
            if is_time or (not is_needed and (is_unwanted or name == getattr(self._declared, "cursor", None))):
                continue
            if column in numbers and self._type(table, column) == DOUBLE:
                own[column] = self._add(table, column, cast(self._value(table, column), _EXACT), _EXACT)
                self.notes.append(f"{name} is a float in the source, and is rounded to {_EXACT.scale} places")
            else:
                own[column] = self._add(table, column)
        return own

    def _add_time(self) -> str:
        event, table = self.event, list(self.aliases)[len(self.event.path)]
        self.notes.insert(0, f"dated by {table.name}.{event.time}")
        if not event.undated:
            return self._add(table, event.time)
        time, kind = self._value(table, event.time), "DATE" if self._type(table, event.time) == DATE else "DATETIME"
        is_dated = f"YEAR({time}) BETWEEN {FIRST_DAY.year} AND {LAST_DAY.year}"
        self.notes.append(f"rows without a date are kept, on {STAND_IN_DATE}. There are {event.undated:,} now")
        dated = f"CASE WHEN {is_dated} THEN {time} ELSE CAST('{STAND_IN_DATE}' AS {kind}) END"
        return self._add(table, event.time, dated)

    def _add_traits(self) -> None:
        """An order's amounts stay out of its lines, where they would count once for each."""
        for table in self.aliases:
            for column in self.landings[table].names:
                if meanings.ORDER_TRAIT.search(words := table.words[column]) and not self._is_personal(table, column):
                    name = self._add(table, column)
                    if meanings.CURRENCY.search(words):
                        self.currency = self.currency or name

    def _is_declared(self, table: Table, reference: Reference) -> bool:
        landing, has_columns = (
            self.landings.get(reference.parent),
            self.landings[table].names.keys() >= {*reference.columns},
        )
        return bool(landing and has_columns and _has_its_key(reference.parent, landing))

    def _is_master(self, table: Table, reference: Reference) -> bool:
        return self._is_declared(table, reference) and bool(self.landings[reference.parent].history)

    def _pairs(self, reference: Reference) -> list[tuple[str, ColumnType]]:
        """Its columns in the order of the master's declared key, each with the type that it has there."""
        master = self.landings[reference.parent]
        ours = {master.names[theirs]: one for one, theirs in zip(reference.columns, reference.parent.key, strict=True)}
        return [(ours[name], master.declaration.types[name]) for name in master.declaration.key]

    def _by(self, table: Table, reference: Reference) -> list[str]:
        names = []
        for column, type in self._pairs(reference):
            plain = self._value(table, column)
            value = f"NULLIF({plain}, 0)" if reference.zero_is_none else plain
            value = value if _are_alike(self._type(table, column), type) else cast(value, type)
            name = self._add(table, column)
            names.append(name if value == plain else self.stream.add(value, type, f"{name}_lookup"))
        return names

    def _look_up_masters(self) -> None:
        waiting: deque[_Lookup] = deque()
        for at, table in enumerate(self.aliases):
            nearer = [*self.aliases, *(lookup.table for lookup in waiting)]
            for one in [one for one in table.references if one.parent not in nearer]:
                if self._is_master(table, one):
                    is_optional = any(step.is_optional for step in (*self.path[:at], one))
                    waiting.append(_Lookup(one.parent, self._by(table, one), _role(table, one), is_optional))
                elif one.parent in self.landings:
                    is_declared = self.landings[one.parent].declaration.kind in ("full", "snapshot")
                    self.notes += [f"{one.parent.name} is not looked up, since it is no zipper"] * is_declared
        reached = [*self.aliases, *(lookup.table for lookup in waiting)]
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
        return all(one in takeable and _are_alike(self._type(table, one), type) for one, type in self._pairs(reference))

    def _attributes(self, lookup: _Lookup) -> dict[str, str]:
        """The master's name, and its price if the event has a quantity and no money of its own."""
        table, names, take = lookup.table, self.landings[lookup.table].names, {}
        shown = [column for column in self._takeable(table) if not self._is_personal(table, column)]
        texts = [column for column in shown if self._type(table, column).kind == "text"]
        labels = [one for one in texts if meanings.LABEL.search(words := table.words[one]) or words == table.entity]
        for column in sorted(labels, key=lambda one: not _is_own_name(table, one))[:1]:
            take[self.stream.name(f"{lookup.role}_name")] = names[column]
        prices = [one for one, role in numbers_of(table).items() if role == "price" and one in shown]
        prices = [one for one in prices if self._type(table, one).is_number]
        if prices and set(self._numbers.values()) == {"quantity"} and not self._master_price and not lookup.root:
            column = _likeliest_price(table, prices)
            take[name := self.stream.name(f"{lookup.role}_price")] = names[column]
            value = cast(quoted(name), _EXACT) if self._type(table, column) == DOUBLE else quoted(name)
            self._master_price = (value, f"{table.name}.{column}")
        return take

    def _add_measures(self, own: Mapping[str, str]) -> None:
        numbers = {one: role for one, role in self._numbers.items() if self.stream.types[own[one]].is_number}
        quantities, prices = ([one for one in numbers if numbers[one] == role] for role in ("quantity", "price"))
        # Beside a price for one unit, a bare `discount` may be a share, or for one unit too.
        unclear = [one for one in numbers if quantities and self.table.words[one] == "discount"]
        summed = [one for one in numbers if one not in unclear and (numbers[one] != "price" or not quantities)]
        self.sums = [own[one] for one in summed if not self._is_personal(self.table, one)]
        price = self._master_price and self._master_price[0]
        if prices:
            price = quoted(own[_likeliest_price(self.table, prices)])
        if quantities and price:
            quantity = min(quantities, key=lambda one: ("order" not in one and "_" in self.table.words[one], len(one)))
            name = self.stream.name("line_amount", "computed_amount")
            self.measures[name] = f"{quoted(own[quantity])} * {price}"
            self.sums.append(name)
            origin = f", with the price from {self._master_price[1]}" if self._master_price else ""
            self.notes.append(f"{name} is {self.measures[name]}{origin}" + ", before any discount" * bool(unclear))
        others = [
            name
            for column, name in own.items()
            if (self.stream.types[name].scale or self.stream.types[name] == DOUBLE) and name not in self.sums
        ]
        said = {"summed": self.sums, "not summed": others}
        self.notes += [f"{what}: {', '.join(names)}" for what, names in said.items() if names]
        if self.currency and self.sums:
            self.notes.append(f"sums are kept apart by {self.currency}")


def _are_alike(one: ColumnType, other: ColumnType) -> bool:
    return one == other or one.kind == other.kind == "text"


def _is_own_name(table: Table, column: str) -> bool:
    return meanings.LABEL.sub("", table.words[column]).replace("_", "") in ("", *endings(table.entity))


def _likeliest_price(table: Table, prices: list[str]) -> str:
    return min(prices, key=lambda column: meanings.is_other_price(table.words[column]))
