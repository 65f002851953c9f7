"""Tells the tables of events, and of their lines, from master data."""

from collections.abc import Sequence
from dataclasses import dataclass

from meshmart.operations.add.star import meanings
from meshmart.operations.add.star.evidence import Evidence
from meshmart.operations.add.star.names import endings
from meshmart.operations.add.star.schema import Reference, Table


@dataclass(frozen=True)
class Event:
    table: Table
    path: tuple[Reference, ...]
    """From a line to its order, which has the time. Empty for an event with a time of its own."""
    time: str
    undated: int
    """The rows to which that gives no date."""

    @property
    def is_mostly_dated(self) -> bool:
        return 2 * self.undated <= self.table.rows


def numbers_of(table: Table) -> dict[str, str]:
    """The quantities, amounts and prices, each with that role."""
    ids = {*table.key, *table.referring}
    numbers = (name for name, type in table.types.items() if type.is_number and name not in ids)
    return {name: role for name in numbers if (role := meanings.number_role(table.words[name]))}


def find_events(tables: Sequence[Table], evidence: Evidence) -> dict[Table, Event]:
    parents = {one.parent for table in tables for one in table.references if one.parent is not table}
    timed = {table: event for table in tables if (event := _by_own_time(table, evidence))}
    events = {table: event for table, event in timed.items() if _is_event(event, table in parents)}
    # Twice, since a line may have lines, such as its options.
    for _ in range(2):
        for table in tables:
            if table not in events or not events[table].path:
                events |= {table: line} if (line := _as_line(table, events, evidence)) else {}
    for table in tables:
        if table not in events and meanings.is_event(table.title):
            table.notes.append("no fact is added: no column says when its rows happened")
    return {table: events[table] for table in tables if table in events}


def _by_own_time(table: Table, evidence: Evidence) -> Event | None:
    times = (name for name, type in table.types.items() if type.is_time)
    ranks = {name: meanings.event_time_rank(table.title, table.words[name]) for name in times}
    # A column that the server sets at each change would move its row from day to day.
    names = [name for name, rank in ranks.items() if rank is not None and name not in table.proposal.stamped]
    if not names or meanings.is_master(table.title):
        return None
    events = [Event(table, (), *one) for one in zip(names, evidence.undated(table, (), names), strict=True)]

    def preference(event: Event) -> tuple[object, ...]:
        is_in_utc = bool(meanings.IN_UTC.search(table.words[event.time]))
        return 10 * event.undated > table.rows, ranks[event.time], event.undated, is_in_utc

    return min(events, key=preference)


def _is_event(event: Event, is_referred_to: bool) -> bool:
    table = event.table
    has_amounts = "amount" in numbers_of(table).values()
    if meanings.is_event(table.title):
        return True
    if is_referred_to:
        return bool(table.references) and (has_amounts or not meanings.is_creation_time(table.words[event.time]))
    return bool(numbers_of(table)) or (bool(table.references) and not is_link(table))


def is_link(table: Table) -> bool:
    return len(table.key) > 1 and table.referring >= set(table.key)


def _is_named_after(table: Table, order: Table) -> bool:
    return endings(order.entity)[-1] in endings(table.title)[0]


def _as_line(table: Table, events: dict[Table, Event], evidence: Evidence) -> Event | None:
    def preference(reference: Reference) -> tuple[int, ...]:
        is_in_key = set(reference.columns) <= set(table.key)
        length = len("".join(reference.columns))
        return not _is_named_after(table, reference.parent), not is_in_key, reference.is_optional, length

    orders = [
        one
        for one in table.references
        if one.parent in events and table not in (one.parent, *(step.parent for step in events[one.parent].path))
    ]
    if not orders:
        return None
    reference, own = min(orders, key=preference), events.get(table)
    is_named_after = _is_named_after(table, reference.parent)
    is_called_line = meanings.is_line(table.title) or (is_named_after and "quantity" in numbers_of(table).values())
    has_decimals = any(type.scale or type.kind == "double" for type in table.types.values())
    if meanings.is_master(table.title) and not is_named_after:
        return None
    if not is_called_line and ((own and own.is_mostly_dated) or not (numbers_of(table) or has_decimals)):
        return None
    order = events[reference.parent]
    path = (reference, *order.path)
    line = Event(table, path, order.time, *evidence.undated(table, path, [order.time]))
    return line if not own or line.undated <= own.undated else None
