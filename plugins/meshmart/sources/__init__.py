"""Where rows come from. Sources are only ever read."""

from meshmart.sources.base import Source
from meshmart.sources.registry import source_at

__all__ = ["Source", "source_at"]
