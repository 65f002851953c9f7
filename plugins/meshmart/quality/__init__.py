"""The quality pages. Steps publish files, and pages are made from those alone, so they never wait for the warehouse."""

from meshmart.quality.publisher import publish_freshness, publish_step
from meshmart.quality.store import prune

__all__ = ["prune", "publish_freshness", "publish_step"]
