"""Which source and which warehouse a command works on."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from meshmart.errors import MeshmartError

STATE_FOLDER = ".meshmart"
_FILE_URL = re.compile(r"(duckdb|sqlite)(?:\+\w+)?:///(.+)")


def safe_name(location: str) -> str:
    """A URL without its login and options. Everything up to the last @ goes, since a password may hold any sign."""
    scheme, separator, rest = location.partition("://")
    if _FILE_URL.fullmatch(location) or (not separator and "@" not in location):
        return location
    if re.search(r"\?.*=.*@", rest):
        return f"{scheme}://…"
    if not separator:
        return "…@" + location.rpartition("@")[2]
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


def _absolute(location: str, root: Path) -> str:
    """Paths count from the project folder, because Airflow's tasks have no useful working folder."""
    if match := _FILE_URL.fullmatch(location):
        return f"{match[1]}:///{(root / match[2]).resolve()}"
    location = location.removeprefix("file://")
    if "://" in location or safe_name(location) != location:
        return re.sub(r"^(mysql|mariadb)(\+pymysql)?://", "mysql+pymysql://", location)
    return str((root / Path(location).expanduser()).resolve())


def _same(first: str, second: str) -> bool:
    if first == second or not (first.startswith("mysql") and second.startswith("mysql")):
        return first == second
    from meshmart.databases import parse_url

    one, other = (url.set(port=url.port or 3306) for url in (parse_url(first), parse_url(second)))
    return one == other


def _choose(role: str, given: str | None, root: Path) -> str | None:
    variable = f"MESHMART_{role.upper()}"
    if (set_to := os.environ.get(variable)) is not None and not set_to.strip():
        raise MeshmartError(f"{variable} is set but empty. Give it a value, or unset it.")
    found = [_absolute(location.strip(), root) for location in (given, set_to) if location]
    if len(found) == 2 and not _same(*found):
        raise MeshmartError(
            f"The connection meshmart_{role} ({safe_name(found[0])}) and {variable} ({safe_name(found[1])}) "
            "disagree. Remove one, or make them equal."
        )
    return found[0] if found else None


@dataclass(frozen=True, repr=False)
class Connections:
    source: str | None
    warehouse: str

    @classmethod
    def resolve(cls, root: Path, source: str | None = None, warehouse: str | None = None) -> "Connections":
        """Merges the values of Airflow's connections, if any, with the environment."""
        embedded = f"duckdb:///{root.resolve() / STATE_FOLDER / 'warehouse.duckdb'}"
        return cls(_choose("source", source, root), _choose("warehouse", warehouse, root) or embedded)

    @property
    def warehouse_name(self) -> str:
        return safe_name(self.warehouse)

    def __repr__(self) -> str:
        return f"Connections({self.source and safe_name(self.source)}, {self.warehouse_name})"
