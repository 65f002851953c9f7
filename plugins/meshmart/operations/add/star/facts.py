"""Proposes the fact of a table of events: one row for each of its rows."""

from collections.abc import Collection, Mapping
from typing import Any

from meshmart.core.business_time import FIRST_DAY, LAST_DAY
from meshmart.core.column_types import DATE, DOUBLE
from meshmart.operations.add.star import meanings
from meshmart.operations.add.star.events import Event, numbers_of
from meshmart.operations.add.star.joins import Joined, has_its_key, is_declared
from meshmart.operations.add.star.lookups import Lookups, likeliest_price
from meshmart.operations.add.star.schema import Landing, Reference, Table
from meshmart.operations.add.star.stream import EXACT, cast, quoted

STAND_IN_DATE = "1970-01-01"


def obstacle(event: Event, landings: Mapping[Table, Landing]) -> str | None:
    """Why there can be no fact."""
    if not event.is_mostly_dated:
        return f"{event.time} gives no date to {event.undated:,} of its {event.table.rows:,} rows"
    tables = [event.table, *(reference.parent for reference in event.path)]
    needed = [*(reference.columns for reference in event.path), (event.time,)]
    for table, columns in zip(tables, needed, strict=True):
        if not (landing := landings.get(table)) or not landing.declaration.key:
            return f"{table.name} is not declared with a key"
        has_key = has_its_key(table, landing) or (table is event.table and landing.declaration.keyless)
        if not has_key or not landing.names.keys() >= set(columns):
            return f"{landing.name} is declared with another key, or without {', '.join(columns)}"
        if landing.declaration.kind == "snapshot":
            return f"{landing.name} is a snapshot, which has each row once a day"
    return None


class Fact:
    def __init__(self, event: Event, events: Collection[Table], landings: Mapping[Table, Landing]) -> None:
        self.event, self.landings, self.table = event, landings, event.table
        self._names, self._declared = landings[self.table].names, landings[self.table].declaration
        self.notes: list[str] = []
        self.measures: dict[str, str] = {}
        self.sums: list[str] = []
        self.currency: str | None = None
        self.rows = Joined(self.table, event.path or self._orders(events)[:1], landings)
        self.stream = self.rows.stream
        alias, types = self.rows.aliases[self.table], self._declared.types
        self.key = [self.stream.add(f"{alias}.{quoted(name)}", types[name], name) for name in self._declared.key]
        own = self._add_own_columns()
        self.event_time = self._add_time()
        self._add_traits()
        self.date_column = self.stream.name("event_date", "business_date")
        self._numbers = {name: role for name, role in numbers_of(self.table).items() if name in own}
        self.lookups = Lookups(self.rows, needs_price=set(self._numbers.values()) == {"quantity"})
        self.notes += self.lookups.notes
        self._add_measures(own)

    def fields(self, stream_file: str) -> dict[str, Any]:
        fields = {
            "kind": "fact",
            "description": f"One row for each row of {self.table.name}.",
            "key": self.key,
            "stream": stream_file,
            "event_time": self.event_time,
            "date_column": self.date_column,
            "enrich": self.lookups.enrich,
            "measures": self.measures,
        }
        return {name: value for name, value in fields.items() if value}

    def _orders(self, events: Collection[Table]) -> tuple[Reference, ...]:
        """A payment has its own time, but its customer and its currency may be on its order."""
        found = (one for one in self.table.references if one.parent in events and one.parent is not self.table)
        joinable = (one for one in found if is_declared(self.table, one, self.landings) and not one.zero_is_none)
        followed = (one for one in joinable if self.landings[one.parent].declaration.kind == "incremental")
        return tuple(sorted(followed, key=lambda one: (one.is_optional, len("".join(one.columns)))))

    def _add_own_columns(self) -> dict[str, str]:
        """Without what is personal or prose, and without the cursor, whose change would rewrite the fact."""
        table, numbers, own = self.table, numbers_of(self.table), {}
        for column, name in self._names.items():
            is_needed = column in (*table.key, *table.referring, *numbers)
            is_unwanted = self.rows.is_personal(table, column) or meanings.PROSE.search(table.words[column])
            is_time = not self.event.path and column == self.event.time and column not in table.key
            if is_time or (not is_needed and (is_unwanted or name == getattr(self._declared, "cursor", None))):
                continue
            if column in numbers and self.rows.type(table, column) == DOUBLE:
                own[column] = self.rows.add(table, column, cast(self.rows.value(table, column), EXACT), EXACT)
                self.notes.append(f"{name} is a float in the source, and is rounded to {EXACT.scale} places")
            else:
                own[column] = self.rows.add(table, column)
        return own

    def _add_time(self) -> str:
        event, table = self.event, list(self.rows.aliases)[len(self.event.path)]
        self.notes.insert(0, f"dated by {table.name}.{event.time}")
        if not event.undated:
            return self.rows.add(table, event.time)
        time, kind = (
            self.rows.value(table, event.time),
            "DATE" if self.rows.type(table, event.time) == DATE else "DATETIME",
        )
        is_dated = f"YEAR({time}) BETWEEN {FIRST_DAY.year} AND {LAST_DAY.year}"
        self.notes.append(f"rows without a date are kept, on {STAND_IN_DATE}. There are {event.undated:,} now")
        dated = f"CASE WHEN {is_dated} THEN {time} ELSE CAST('{STAND_IN_DATE}' AS {kind}) END"
        return self.rows.add(table, event.time, dated)

    def _add_traits(self) -> None:
        """An order's amounts stay out of its lines, where they would count once for each."""
        for table in self.rows.aliases:
            for column in self.landings[table].names:
                if meanings.ORDER_TRAIT.search(words := table.words[column]) and not self.rows.is_personal(
                    table, column
                ):
                    name = self.rows.add(table, column)
                    if meanings.CURRENCY.search(words):
                        self.currency = self.currency or name

    def _add_measures(self, own: Mapping[str, str]) -> None:
        numbers = {one: role for one, role in self._numbers.items() if self.stream.types[own[one]].is_number}
        quantities, prices = ([one for one in numbers if numbers[one] == role] for role in ("quantity", "price"))
        # Beside a price for one unit, a bare `discount` may be a share, or for one unit too.
        unclear = [one for one in numbers if quantities and self.table.words[one] == "discount"]
        summed = [one for one in numbers if one not in unclear and (numbers[one] != "price" or not quantities)]
        self.sums = [own[one] for one in summed if not self.rows.is_personal(self.table, one)]
        price = self.lookups.price and self.lookups.price[0]
        if prices:
            price = quoted(own[likeliest_price(self.table, prices)])
        if quantities and price:
            quantity = min(quantities, key=lambda one: ("order" not in one and "_" in self.table.words[one], len(one)))
            name = self.stream.name("line_amount", "computed_amount")
            self.measures[name] = f"{quoted(own[quantity])} * {price}"
            self.sums.append(name)
            origin = f", with the price from {self.lookups.price[1]}" if self.lookups.price else ""
            self.notes.append(f"{name} is {self.measures[name]}{origin}" + ", before any discount" * bool(unclear))
        others = [
            name
            for column, name in own.items()
            if name not in self.sums
            and (column in numbers or (type := self.stream.types[name]).scale or type == DOUBLE)
        ]
        said = {"summed": self.sums, "not summed": others}
        self.notes += [f"{what}: {', '.join(names)}" for what, names in said.items() if names]
        if self.currency and self.sums:
            self.notes.append(f"sums are kept apart by {self.currency}")
