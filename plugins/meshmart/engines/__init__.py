"""Where the warehouse is kept."""

from functools import partial
from pathlib import Path

from meshmart.connections.locations import STATE_FOLDER
from meshmart.connections.urls import safe_name
from meshmart.core.errors import MeshmartError
from meshmart.engines.base import Engine, Shape, Warehouse

__all__ = ["Engine", "Shape", "Warehouse", "engine_for"]


def engine_for(url: str, stage_memory: int = 384 << 20, state: str | None = None, root: Path = Path()) -> Engine:
    """`state` is the database for the meta_* tables of an engine that cannot hold them, and `root` the project."""
    if url.startswith(("spark://", "sc://")):
        from meshmart.engines.spark import SparkEngine
        from meshmart.engines.spark.address import Address

        address = Address.parse(url, root / STATE_FOLDER)
        state = state or address.embedded_state
        if state.startswith(("spark://", "sc://")):
            raise MeshmartError("MESHMART_STATE names a DuckDB file or a MySQL database, since Spark has no lock.")
        return SparkEngine(url, stage_memory, address, partial(engine_for, state, stage_memory))
    if url.startswith("duckdb:///") and url != "duckdb:///":
        from meshmart.engines.duckdb import DuckDbEngine

        return DuckDbEngine(url, stage_memory)
    if url.startswith("mysql+pymysql://"):
        from meshmart.engines.mysql import MySqlEngine

        return MySqlEngine(url, stage_memory)
    raise MeshmartError(
        f"{safe_name(url)} is not a warehouse URL. Use duckdb:///path/to/file.duckdb, "
        "mysql+pymysql://user:password@host/database, spark://master:7077/database or sc://server:15002/database."
    )
