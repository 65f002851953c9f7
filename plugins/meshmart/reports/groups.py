"""Gathers an answer's rows into the levels of a drill-down, or into the bars of a chart."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from meshmart.engines.base import Row
from meshmart.reports.columns import Column, Number, is_number, name_beside

Level = Sequence[Column]


def total(values: Sequence[object]) -> Number | None:
    """As SQL sums: NULLs are passed over, and nothing but NULLs gives NULL."""
    numbers = [Decimal(str(value)) if isinstance(value, float) else value for value in values if is_number(value)]
    return sum(numbers) if numbers else None


@dataclass
class Group:
    sample: Row
    """Any of its rows, for the ids and names."""
    rows: list[Row] = field(default_factory=list)
    """Those at its own level: a subtotal that the SELECT gave, or the rows of the finest level."""
    parts: dict[Row, "Group"] = field(default_factory=dict)

    def value(self, column: Column, *, may_sum: bool = True) -> object:
        if len(self.rows) == 1:
            return self.rows[0][column.place]
        if not may_sum:
            return None
        return total([row[column.place] for row in self.rows] or [part.value(column) for part in self.parts.values()])


def depth_of(row: Row, levels: Sequence[Level]) -> int:
    """How many levels a row fills. ROLLUP leaves the finer ones of a subtotal empty."""
    filled = [depth for depth, level in enumerate(levels, 1) if any(row[c.place] is not None for c in level)]
    return max(filled, default=0)


def is_between_levels(row: Row, levels: Sequence[Level]) -> bool:
    """ROLLUP over a level of two columns, such as year and quarter, also gives a subtotal for just the first."""
    depth = depth_of(row, levels)
    return depth > 0 and row[levels[depth - 1][-1].place] is None


def grouped(rows: Sequence[Row], levels: Sequence[Level], *, has_subtotals: bool) -> Group:
    root = Group(())
    for row in rows:
        if has_subtotals and is_between_levels(row, levels):
            continue
        group = root
        for level in levels[: depth_of(row, levels)] if has_subtotals else levels:
            key = tuple(row[column.place] for column in level)
            if key not in group.parts:
                group.parts[key] = Group(row)
            group = group.parts[key]
        group.rows.append(row)
    return root


def in_order(group: Group, level: Level) -> list[Group]:
    """Periods by time, anything else as the SELECT gave it."""
    if not all(column.is_time for column in level):
        return list(group.parts.values())
    return [group.parts[key] for key in sorted(group.parts, key=lambda key: [(v is None, v) for v in key])]


def caption(row: Row, level: Level, columns: Sequence[Column]) -> tuple[str, str]:
    """A group's name, and the ids that go beside it."""
    names = [name_beside(column, columns) or column for column in level]
    ids = [column for column, name in zip(level, names, strict=True) if name is not column]
    joint = " " if all(column.is_time for column in level) else " · "
    name, beside = joint.join(c.text(row[c.place]) for c in names), " · ".join(c.text(row[c.place]) for c in ids)
    return name, "" if beside == name else beside


def level_label(level: Level) -> str:
    labels = [column.label.removesuffix(" ID") for column in level]
    return labels[-1] if all(column.is_time for column in level) else " and ".join(labels)
