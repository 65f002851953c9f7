"""A folder of exported files as a source."""

from meshmart.sources.folder.exports import Export
from meshmart.sources.folder.source import FolderSource

__all__ = ["Export", "FolderSource"]
