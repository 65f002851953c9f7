"""Where the warehouse is kept."""

from meshmart.engines.base import Engine, EngineOptions, Shape, Warehouse
from meshmart.engines.registry import engine_for

__all__ = ["Engine", "EngineOptions", "Shape", "Warehouse", "engine_for"]
