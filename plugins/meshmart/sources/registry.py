"""The sources, by the scheme of their URLs. Each is imported when it is first used."""

from pkgutil import resolve_name

from meshmart.connections.urls import safe_name
from meshmart.sources.base import Source

SOURCES = {
    "mysql": "meshmart.sources.mysql.source:MySqlSource",
    "postgres": "meshmart.sources.postgresql.source:PostgreSqlSource",
    "postgresql": "meshmart.sources.postgresql.source:PostgreSqlSource",
    "sqlite": "meshmart.sources.sqlite:SqliteSource",
}
_FOLDER = "meshmart.sources.files:FolderSource"
_ANY_DATABASE = "meshmart.sources.database:DatabaseSource"


def source_at(location: str) -> Source:
    is_path = "://" not in location and safe_name(location) == location
    scheme = location.partition("://")[0].partition("+")[0]
    source: Source = resolve_name(_FOLDER if is_path else SOURCES.get(scheme, _ANY_DATABASE))(location)
    return source
