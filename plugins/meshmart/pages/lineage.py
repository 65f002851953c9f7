"""Lays the tables out from left to right, each to the right of all that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import mean

BOX_HEIGHT = 48
_LANE_HEIGHT = 6
_GAP_X, _GAP_Y, _MARGIN = 40, 20, 4
_LETTER, _PADDING, _NARROWEST = 7.4, 26, 164

Slot = tuple[str, int]
"""A table and a column. Past its own column, the slot is a lane that keeps the table's edges clear of boxes."""


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    path: str


@dataclass(frozen=True)
class Graph:
    width: float
    height: float
    boxes: dict[str, Box]
    edges: list[Edge]


def lay_out(inputs: Mapping[str, Sequence[str]]) -> Graph:
    """Takes each table's inputs, in dependency order."""
    column: dict[str, int] = {}
    for table, sources in inputs.items():
        column[table] = max((column[source] + 1 for source in sources), default=0)
    routes = {
        (source, table): [*((source, at) for at in range(column[source], column[table])), (table, column[table])]
        for table, sources in inputs.items()
        for source in sources
    }
    feeders: dict[Slot, set[Slot]] = {slot: set() for slot in column.items()}
    for route in routes.values():
        for left, right in pairwise(route):
            feeders.setdefault(right, set()).add(left)

    placed: dict[Slot, Box] = {}
    x = _MARGIN
    for at in range(max(column.values(), default=-1) + 1):
        slots = [slot for slot in feeders if slot[1] == at]
        # Each slot goes level with the middle of those that feed it, which keeps crossings few.
        slots.sort(key=lambda slot: mean([placed[feeder].middle for feeder in feeders[slot]] or [0]))
        heights = [BOX_HEIGHT if column[table] == at else _LANE_HEIGHT for table, _ in slots]
        width = round(max(_NARROWEST, *(len(table) * _LETTER + _PADDING for table, _ in slots if column[table] == at)))
        y = -(sum(heights) + _GAP_Y * (len(slots) - 1)) / 2
        for slot, height in zip(slots, heights, strict=True):
            placed[slot] = Box(x, y, width, height)
            y += height + _GAP_Y
        x += width + _GAP_X
    shift = _MARGIN - min((box.y for box in placed.values()), default=0)
    placed = {slot: Box(box.x, box.y + shift, box.width, box.height) for slot, box in placed.items()}
    edges = [Edge(*ends, _path([placed[slot] for slot in route])) for ends, route in routes.items()]
    return Graph(x - _GAP_X + _MARGIN, 2 * shift, {table: placed[table, at] for table, at in column.items()}, edges)


def _path(boxes: Sequence[Box]) -> str:
    parts = [f"M{boxes[0].x + boxes[0].width},{boxes[0].middle}"]
    for left, right in pairwise(boxes):
        bend = right.x - _GAP_X / 2
        parts.append(f"H{left.x + left.width} C{bend},{left.middle} {bend},{right.middle} {right.x},{right.middle}")
    return " ".join(parts)
