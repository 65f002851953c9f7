"""Where rows come from. Sources are only ever read."""

from pathlib import Path
from typing import TYPE_CHECKING

from meshmart.connections import safe_name
from meshmart.errors import SourceError
from meshmart.sources.folder import FolderSource

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseSource


def source_at(location: str | None) -> "FolderSource | DatabaseSource":
    if not location:
        raise SourceError(
            "No source is set. Set MESHMART_SOURCE, or Airflow's connection meshmart_source, to a folder of exports "
            "or to a URL such as mysql+pymysql://user:password@host/database."
        )
    if "://" not in location and safe_name(location) == location:
        return FolderSource(Path(location))
    from meshmart.sources.database import DatabaseSource

    return DatabaseSource(location)
