"""Gathers an answer's rows into the levels of a drill-down, or into the bars of a chart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from meshmart.engines.base import Row
from meshmart.reports.columns import Column, Number, is_number, name_beside
from meshmart.reports.periods import UNITS, periods_between, place_in_time
from meshmart.reports.subtotals import Hierarchy

Level = Sequence[Column]
NO_KEY = "(none)"


def total(values: Sequence[object]) -> Number | None:
    """As SQL sums: NULLs are passed over, and nothing but NULLs gives NULL."""
    numbers = [Decimal(str(value)) if isinstance(value, float) else value for value in values if is_number(value)]
    return sum(numbers) if numbers else None


@dataclass
class Group:
    sample: Row
    """Any of its rows, for the ids and names."""
    rows: list[Row] = field(default_factory=list)
    """Those that hold each of its sales once: a subtotal that the SELECT gave, or finer rows."""
    parts: dict[Row, "Group"] = field(default_factory=dict)

    def has_value(self, column: Column) -> bool:
        if len(self.rows) <= 1:
            return True
        if not column.is_amount:
            return self._agree_in(column.place)
        return column.adds_up and all(map(self._agree_in, column.adds_within))

    def value(self, column: Column) -> object:
        if not self.rows or not self.has_value(column):
            return None
        if len(self.rows) == 1 or not column.is_amount:
            return self.rows[0][column.place]
        return total([row[column.place] for row in self.rows])

    def _agree_in(self, place: int) -> bool:
        return all(row[place] == self.rows[0][place] for row in self.rows)


def grouped(hierarchy: Hierarchy, levels: Sequence[Level]) -> Group:
    root = Group(())
    for depth in range(len(levels) + 1):
        for row in hierarchy.covering([column for level in levels[:depth] for column in level]):
            group = root
            for level in levels[:depth]:
                key = tuple(row[column.place] for column in level)
                if key not in group.parts:
                    group.parts[key] = Group(row)
                group = group.parts[key]
            group.rows.append(row)
    return root


def is_time(level: Level) -> bool:
    return all(column.unit for column in level)


def _longest_first(level: Level) -> list[Column]:
    return sorted(level, key=lambda column: UNITS.index(str(column.unit)))


def _by_time(parts: Sequence[Group], level: Level) -> list[Group]:
    columns = _longest_first(level)
    return sorted(
        parts,
        key=lambda part: [(part.sample[c.place] is None, place_in_time(c.unit, part.sample[c.place])) for c in columns],
    )


def in_order(group: Group, level: Level) -> list[Group]:
    """Periods by time, anything else as the SELECT gave it."""
    parts = list(group.parts.values())
    return _by_time(parts, level) if is_time(level) else parts


def with_empty_periods(parts: Sequence[Group], level: Level) -> list[Group]:
    """A month without sales keeps its place on an axis."""
    columns = _longest_first(level)
    keys = {tuple(part.sample[column.place] for column in columns) for part in parts}
    every = periods_between([str(column.unit) for column in columns], [key for key in keys if None not in key])
    missing = (dict(zip((c.place for c in columns), key, strict=True)) for key in every if key not in keys)
    empty = [Group(tuple(map(values.get, range(len(parts[0].sample))))) for values in missing]
    return _by_time([*parts, *empty], level)


def caption(row: Row, level: Level, columns: Sequence[Column]) -> tuple[str, str]:
    """A group's name, and the ids that go beside it."""
    if all(row[column.place] is None for column in level):
        return level[0].text(None) if level[0].is_name else NO_KEY, ""
    names = [name_beside(column, columns) or column for column in level]
    ids = [column for column, name in zip(level, names, strict=True) if name is not column]
    joint = " " if is_time(level) else " · "
    name, beside = joint.join(c.text(row[c.place]) for c in names), " · ".join(c.text(row[c.place]) for c in ids)
    return name, "" if beside == name else beside


def level_label(level: Level) -> str:
    if is_time(level):
        return _longest_first(level)[-1].label
    return " and ".join(column.label.removesuffix(" ID") for column in level)
