"""Where the warehouse is kept."""

from meshmart.connections import safe_name
from meshmart.engines.base import Engine, Shape, Warehouse
from meshmart.errors import MeshmartError

__all__ = ["Engine", "Shape", "Warehouse", "engine_for"]


def engine_for(url: str, stage_memory: int = 384 << 20) -> Engine:
    if url.startswith("duckdb:///") and url != "duckdb:///":
        from meshmart.engines.duckdb import DuckDbEngine

        return DuckDbEngine(url, stage_memory)
    if url.startswith("mysql+pymysql://"):
        from meshmart.engines.mysql import MySqlEngine

        return MySqlEngine(url, stage_memory)
    raise MeshmartError(
        f"{safe_name(url)} is not a warehouse URL. Use duckdb:///path/to/file.duckdb "
        "or mysql+pymysql://user:password@host/database."
    )
