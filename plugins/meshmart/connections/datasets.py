"""Names for tables that other tools arrive at too, by OpenLineage's conventions. None holds a login."""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from meshmart.connections.urls import FILE_URL, safe_name

_SCHEMES = {"mariadb": "mysql", "postgresql": "postgres", "s3a": "s3"}
_USUAL_SCHEMAS = {"postgres": "public", "mssql": "dbo", "duckdb": "main"}
USUAL_PORTS = {"mysql": 3306, "mariadb": 3306, "postgres": 5432, "postgresql": 5432, "mssql": 1433, "oracle": 1521}


class DatasetName(NamedTuple):
    namespace: str
    name: str


def dataset_in(location: str, table: str) -> DatasetName:
    """Of a table in a database, or of its exports in a folder."""
    if "://" not in location:
        return dataset_under(f"file://{location}", table)
    if file := FILE_URL.fullmatch(location):
        scheme, path = file[1], Path(file[2].partition("?")[0])
        return DatasetName(f"{scheme}://{path}", _qualified(scheme, path.stem, table))
    url = urlsplit("//" + (shown := safe_name(location)).partition("://")[2])
    scheme = shown.partition("://")[0].partition("+")[0]
    scheme, port = _SCHEMES.get(scheme, scheme), USUAL_PORTS.get(scheme)
    server = (url.netloc or "localhost").lower() + f":{port}" * bool(port and not url.port)
    return DatasetName(f"{scheme}://{server}", _qualified(scheme, unquote(url.path.strip("/")), table))


def _qualified(scheme: str, database: str, table: str) -> str:
    """A table's name may bring its schema, or where there are no schemas its database."""
    schema = _USUAL_SCHEMAS.get(scheme)
    parts = [database, schema] if "." not in table else [database] if schema else []
    return ".".join(filter(None, [*parts, table]))


def dataset_under(folder: str, table: str) -> DatasetName:
    """Of a table that is files in a folder, which is a URI."""
    scheme, _, rest = folder.partition("://")
    if scheme == "file":
        return DatasetName("file", f"{rest}/{table}")
    host, _, path = f"{rest}/{table}".partition("/")
    scheme = _SCHEMES.get(scheme, scheme)
    # Azure writes the container before an @. Elsewhere a login stands there.
    host = host if scheme.startswith(("abfs", "wasb")) else host.rpartition("@")[2]
    return DatasetName(f"{scheme}://{host}", f"/{path}" if scheme == "hdfs" else path)
