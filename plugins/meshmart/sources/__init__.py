"""Where rows come from. Sources are only ever read."""

from pathlib import Path
from typing import TYPE_CHECKING

from meshmart.connections.urls import safe_name
from meshmart.sources.files import FolderSource

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseSource


def source_at(location: str) -> "FolderSource | DatabaseSource":
    if "://" not in location and safe_name(location) == location:
        return FolderSource(Path(location))
    from meshmart.sources.mysql.source import CollatedSource

    return CollatedSource(location)
