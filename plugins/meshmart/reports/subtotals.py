"""Tells an answer's subtotals from the rows that they total, so that no sum counts a sale twice."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from meshmart.engines.base import Row
from meshmart.project.grain import Grain, Subtotals
from meshmart.reports.columns import Column, is_number

_Marker = tuple[int, object]
"""A column's place, and what it shows in a row that totals over it."""


@dataclass(frozen=True)
class Hierarchy:
    """A row's depth is the number of levels that it fills. The grand total has none."""

    rows: Sequence[Row]
    depths: Sequence[int]
    parents: Sequence[int | None]
    """For each row, the place of the nearest subtotal that includes it."""
    level_of: dict[int, int]
    """By place, the depth from which a column has a value of its own."""
    levels: int

    def covering(self, columns: Sequence[Column]) -> list[Row]:
        """The widest rows that still tell these columns' values apart. Together they hold each sale once."""
        needed = max((self.level_of.get(column.place, self.levels) for column in columns), default=0)
        return [
            row
            for row, depth, parent in zip(self.rows, self.depths, self.parents, strict=True)
            if depth >= needed and (parent is None or self.depths[parent] < needed)
        ]

    def totalled_over(self, at: int) -> set[int]:
        """The places of the columns that stand for all their values in a row."""
        return {place for place, level in self.level_of.items() if level > self.depths[at]}

    def row_types(self) -> list[str]:
        """The details add up to the total, also where a LIMIT has left a subtotal without its own."""
        parents = set(self.parents)
        return [
            ("subtotal" if depth else "total") if at in parents else "detail" for at, depth in enumerate(self.depths)
        ]


def hierarchy_of(
    rows: Sequence[Row], columns: Sequence[Column], grain: Grain, drill_down: Sequence[Column]
) -> Hierarchy | None:
    """None if there may be subtotals that cannot be told from the other rows."""
    if grain.subtotals is Subtotals.NONE:
        return Hierarchy(rows, [0] * len(rows), [None] * len(rows), {}, 0)
    traits = {column.place: grain.at(column.place) for column in columns}
    markers: list[list[_Marker]] = []
    level_of = {place: trait.level for place, trait in traits.items() if trait.level}
    if grain.subtotals is Subtotals.ROLLUP:
        markers = [
            [(place, trait.blank) for place, trait in traits.items() if trait.marks_level and trait.level == level]
            for level in range(1, grain.levels + 1)
        ]
    elif grain.subtotals is Subtotals.UNION:
        markers = [[(column.place, None)] for column in drill_down]
        level_of = {column.place: level for level, column in enumerate(drill_down, 1)}
    if not markers or not all(markers):
        return None
    paths = [_path(row, markers) for row in rows]
    depths = _depths(rows, paths, [column for column in columns if column.adds_up])
    if depths is None:
        return None
    places = {path[:depth]: at for at, (path, depth) in enumerate(zip(paths, depths, strict=True))}
    parents = [
        next((places[path[:wider]] for wider in reversed(range(depth)) if path[:wider] in places), None)
        for path, depth in zip(paths, depths, strict=True)
    ]
    return Hierarchy(rows, depths, parents, level_of, len(markers))


def _path(row: Row, markers: Sequence[Sequence[_Marker]]) -> Row:
    """A row's key at each level, or None where it is blank."""

    def is_blank(value: object, blank: object) -> bool:
        return value is None if blank is None else value == blank or str(value) == str(blank)

    return tuple(
        None if all(is_blank(row[place], blank) for place, blank in level) else tuple(row[place] for place, _ in level)
        for level in markers
    )


def _depths(rows: Sequence[Row], paths: Sequence[Row], amounts: Sequence[Column]) -> list[int] | None:
    """A key that is NULL in the data looks like the subtotal above it. Only the amounts say which row is which."""
    depths = [max((depth for depth, key in enumerate(path, 1) if key is not None), default=0) for path in paths]
    alike: dict[Row, list[int]] = defaultdict(list)
    for at, path in enumerate(paths):
        alike[path].append(at)
    named_parts: dict[Row, list[Row]] = defaultdict(list)
    for path, twins in sorted(alike.items(), key=lambda item: -depths[item[1][0]]):
        depth = depths[twins[0]]
        if len(twins) > 1 and depth < len(path):
            parts = [named_parts[path[:wider]] for wider in range(depth, depth + len(twins) - 1)]
            order = depth + len(twins) - 1 <= len(path) and _widest_first(rows, twins, parts, amounts)
            if not order:
                return None
            for finer, at in enumerate(order):
                depths[at] += finer
        if depth:
            named_parts[path[: depth - 1]] += [rows[at] for at in twins if depths[at] == depth]
    return depths


def _widest_first(
    rows: Sequence[Row], twins: Sequence[int], parts: Sequence[Sequence[Row]], amounts: Sequence[Column]
) -> Sequence[int] | None:
    """The order in which each twin is the next one plus the `parts` beside that one, if only one order is."""

    def sums(some: Sequence[Row]) -> list[float]:
        return [math.fsum(value for row in some if is_number(value := row[column.place])) for column in amounts]

    def fits(order: Sequence[int]) -> bool:
        return all(
            math.isclose(whole, own + others, rel_tol=1e-12, abs_tol=1e-9)
            for wide, fine, beside in zip(order, order[1:], named, strict=False)
            for whole, own, others in zip(sums([rows[wide]]), sums([rows[fine]]), beside, strict=True)
        )

    named = [sums(some) for some in parts]
    fitting = {tuple(rows[at] for at in order): order for order in permutations(twins) if fits(order)}
    return fitting.popitem()[1] if len(fitting) == 1 else None
