"""Finding the header among the first rows of a sheet or text file, and naming its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from meshmart.core.errors import Quoted, SourceError

HEAD_ROWS = 100


def column_name(heading: str, expected: Collection[str]) -> str:
    name = heading.strip().lower()
    underscored = re.sub(r"[\s-]+", "_", name)
    return underscored if name not in expected and underscored in expected else name


def matches(row: Sequence[str], expected: Collection[str]) -> int:
    return len({column_name(cell, expected) for cell in row}.intersection(expected))


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last filled one."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int | None:
    """The row with the most expected names, or else the first that is as wide as the table. Titles are narrower."""
    extents = {index: size for index, row in enumerate(rows) if (size := extent(row))}
    if not extents:
        return None
    sizes = list(extents.values())
    # Titles may outnumber the rows of a short table, so single cells count only where they also end the sample.
    counts = Counter(size for size in sizes if size > 1 or set(sizes[-3:]) == {1})
    width = max(counts, key=lambda size: (counts[size], size))
    return max(extents, key=lambda index: (matches(rows[index], expected), extents[index] >= width, -index))


def name_columns(path: Path, header: Sequence[str], expected: Collection[str]) -> dict[str, int]:
    """Each column's position. One without a heading is left out, as nothing can ask for it."""
    positions: dict[str, int] = {}
    for position, heading in enumerate(header):
        name = column_name(heading, expected)
        if name in positions and (name in expected or not expected):
            raise SourceError(
                f"{path}: columns {positions[name] + 1} and {position + 1} are both named ",
                f"'{name}'" if name in expected else Quoted(f"'{name}'", "alike"),
                ". Rename one",
            )
        if name:
            positions.setdefault(name, position)
    return positions
