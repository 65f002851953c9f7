"""From the headings of a file to the names by which its columns are asked for."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from meshmart.core.errors import Quoted, SourceError
from meshmart.sources.files.limits import check_width


def column_name(heading: str, expected: Collection[str]) -> str:
    name = heading.strip().lower()
    underscored = re.sub(r"[\s-]+", "_", name)
    return underscored if name not in expected and underscored in expected else name


def matches(row: Sequence[str], expected: Collection[str]) -> int:
    return len({column_name(cell, expected) for cell in row}.intersection(expected)) if expected else 0


def name_by_position(position: int) -> str:
    return f"column_{position + 1}"


def name_columns(path: Path, header: Sequence[str], expected: Collection[str]) -> dict[str, int]:
    """Each column's position. One without a heading is left out, unless it is expected under its number."""
    positions: dict[str, int] = {}
    for position, heading in enumerate(header):
        name = column_name(heading, expected)
        if not name and name_by_position(position) in expected:
            name = name_by_position(position)
        if name in positions and (name in expected or not expected):
            raise SourceError(
                f"{path}: columns {positions[name] + 1} and {position + 1} are both named ",
                f"'{name}'" if name in expected else Quoted(f"'{name}'", "alike"),
                ". Rename one. If a line above tells them apart, name both lines, as in `--header 1-2`.",
            )
        if name:
            positions.setdefault(name, position)
            check_width(path, len(positions))
    return positions
