"""The quality pages. Steps publish files, and pages are made from those alone, so they never wait for the warehouse."""

from meshmart.pages.publisher import publish_freshness, publish_step
from meshmart.pages.store import prune

__all__ = ["prune", "publish_freshness", "publish_step"]
