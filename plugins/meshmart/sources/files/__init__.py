"""A folder of exported files as a source."""

from meshmart.sources.files.exports import Export
from meshmart.sources.files.source import FolderSource

__all__ = ["Export", "FolderSource"]
