"""The embedded warehouse: one DuckDB file, which is also its own stage."""

from meshmart.engines.duckdb.engine import DuckDbEngine
from meshmart.engines.duckdb.warehouse import DuckDbWarehouse

__all__ = ["DuckDbEngine", "DuckDbWarehouse"]
