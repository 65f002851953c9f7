"""The engines, by how their URLs begin. Each is imported when it is first used."""

from pkgutil import resolve_name

from meshmart.connections.urls import safe_name
from meshmart.core.errors import MeshmartError
from meshmart.engines.base import Engine, EngineOptions

ENGINES = {
    "duckdb:///": ("meshmart.engines.duckdb:DuckDbEngine", "path/to/file.duckdb"),
    "mysql+pymysql://": ("meshmart.engines.mysql:MySqlEngine", "user:password@host/database"),
    "spark://": ("meshmart.engines.spark:SparkEngine", "master:7077/database"),
    "sc://": ("meshmart.engines.spark:SparkEngine", "server:15002/database"),
}
"""Each with its class, and an example of the rest of the URL."""


def engine_for(url: str, options: EngineOptions | None = None) -> Engine:
    for start, (name, _) in ENGINES.items():
        if url.startswith(start) and url != start:
            engine: Engine = resolve_name(name)(url, options or EngineOptions())
            return engine
    *others, last = (start + example for start, (_, example) in ENGINES.items())
    raise MeshmartError(f"{safe_name(url)} is not a warehouse URL. Use {', '.join(others)} or {last}.")
