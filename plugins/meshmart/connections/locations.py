"""Which sources and which warehouse a command works on."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from meshmart.connections.urls import FILE_URL, safe_name
from meshmart.core.errors import MeshmartError, SourceError
from meshmart.project.settings import MAIN_SOURCE

if TYPE_CHECKING:
    from meshmart.project.graph import Project

STATE_FOLDER = ".meshmart"
OWN_AIRFLOW = f"{STATE_FOLDER}/airflow"
"""The home of the Airflow that `meshmart up` starts."""
WAREHOUSE = "meshmart_warehouse"
STATE = "meshmart_state"


def commit_of(path: Path) -> str | None:
    """Airflow's Git bundles and git-sync unpack each commit into a folder of its name, and later delete that."""
    return next((part for part in reversed(path.parts) if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", part)), None)


def lasting_name(root: Path) -> str:
    """The project's folder, the same for every commit."""
    return str(root).replace(commit, "<commit>") if (commit := commit_of(root)) else str(root)


def _absolute(location: str, root: Path) -> str:
    """Paths count from the project folder, because Airflow's tasks have no useful working folder."""
    if match := FILE_URL.fullmatch(location):
        return f"{match[1]}:///{(root / match[2]).resolve()}"
    location = location.removeprefix("file://")
    if "://" in location or safe_name(location) != location:
        return re.sub(r"^(mysql|mariadb)(\+pymysql)?://", "mysql+pymysql://", location)
    return str((root / Path(location).expanduser()).resolve())


def _same(first: str, second: str) -> bool:
    if first == second or not (first.startswith("mysql") and second.startswith("mysql")):
        return first == second
    # It brings in SQLAlchemy.
    from meshmart.connections.databases import parse_url

    one, other = (url.set(port=url.port or 3306) for url in (parse_url(first), parse_url(second)))
    return one == other


def connection_id(source: str) -> str:
    """Of a source in Airflow. In capitals, it is the name of its variable."""
    return "meshmart_source" if source == MAIN_SOURCE else f"meshmart_source_{source}"


def _choose(name: str, given: str | None, root: Path) -> str | None:
    variable = name.upper()
    if (set_to := os.environ.get(variable)) is not None and not set_to.strip():
        raise MeshmartError(f"{variable} is set but empty. Give it a value, or unset it.")
    found = [_absolute(location.strip(), root) for location in (given, set_to) if location]
    if len(found) == 2 and not _same(*found):
        raise MeshmartError(
            f"The connection {name} ({safe_name(found[0])}) and {variable} ({safe_name(found[1])}) "
            "disagree. Remove one, or make them equal."
        )
    return found[0] if found else None


@dataclass(frozen=True, repr=False)
class Connections:
    source: str | None
    """The main one."""
    warehouse: str
    other_sources: Mapping[str, str] = field(default_factory=dict)
    state: str | None = None
    """For a warehouse that cannot hold its own."""
    is_default: bool = False
    """Whether nobody has named the warehouse."""

    @classmethod
    def resolve(
        cls, project: "Project", in_airflow: Callable[[str], str | None] = lambda name: None, also: Iterable[str] = ()
    ) -> "Connections":
        """Merges Airflow's connections, if any, with the environment. `also` names sources that no table uses yet."""
        root, sources = project.root, {}
        for source in dict.fromkeys([MAIN_SOURCE, *project.sources, *also]):
            default = project.settings.sources.get(source)
            chosen = _choose(connection_id(source), in_airflow(connection_id(source)), root)
            if location := chosen or (default and _absolute(default, root)):
                sources[source] = location
        embedded = f"duckdb:///{root / STATE_FOLDER / 'warehouse.duckdb'}"
        warehouse, state = (_choose(name, in_airflow(name), root) for name in (WAREHOUSE, STATE))
        return cls(sources.pop(MAIN_SOURCE, None), warehouse or embedded, sources, state, is_default=not warehouse)

    def location_of(self, source: str) -> str:
        if location := self.source if source == MAIN_SOURCE else self.other_sources.get(source):
            return location
        name = connection_id(source)
        what = "No source is set" if source == MAIN_SOURCE else f"The source {source} is not set"
        raise SourceError(
            f"{what}. Set {name.upper()}, or Airflow's connection {name}, or sources.{source} in meshmart.yaml, to a "
            "folder of exports or to a URL such as mysql+pymysql://user:password@host/database."
        )

    @property
    def locations(self) -> list[str]:
        return [*filter(None, [self.source, self.state]), *self.other_sources.values(), self.warehouse]

    @property
    def warehouse_name(self) -> str:
        return safe_name(self.warehouse)

    def __repr__(self) -> str:
        return f"Connections({', '.join(map(safe_name, self.locations))})"
