"""A SQLite file as a source."""

from pathlib import Path

import sqlalchemy as sa

from meshmart.connections.databases import connect
from meshmart.core.errors import SourceError
from meshmart.sources.base import SourceExamination
from meshmart.sources.database import DatabaseSource


class SqliteSource(DatabaseSource):
    has_loose_types = True

    @property
    def _path(self) -> Path:
        return Path(self.url.database or "")

    def place(self, root: Path) -> str:
        return str(self._path.relative_to(root) if self._path.is_relative_to(root) else self._path)

    def _examine_connection(self, subject: str) -> SourceExamination:
        return SourceExamination(place=self.url.database)

    def connect(self) -> sa.Connection:
        if not self._path.is_file():
            raise SourceError(f"The source {self.location} does not exist.")
        read_only = self.url.set(database=self._path.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
        connection = connect(read_only)
        connection.exec_driver_sql("BEGIN")
        return connection
