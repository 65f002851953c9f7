"""The files under .meshmart/served/<table>/: copies that never change, and a list of them that is swapped whole."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import BaseFileLock, FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from meshmart.connections.locations import STATE_FOLDER
from meshmart.project.graph import Project

KEPT_AFTER_REPLACEMENT = timedelta(hours=1)
"""How long a client that is between two pages has to finish."""

_SCHEMA = pa.schema({"json": pa.large_binary()})
_BATCH_ROWS = 10_000


class Copy(BaseModel):
    id: str
    rows: int
    as_of: datetime | None
    """When the source was as the rows show it. None for a table that reads no source."""
    replaced_at: datetime | None = None


_COPIES = TypeAdapter(list[Copy])


class Shelf:
    """Takes only the name of a declared table."""

    def __init__(self, project: Project, table: str) -> None:
        self.folder = project.root / STATE_FOLDER / "served" / table

    def publishing(self) -> BaseFileLock:
        return FileLock(self.folder / "publishing.lock")

    def copies(self) -> list[Copy]:
        """The current one first. A list that a power cut has damaged counts as not written."""
        try:
            return _COPIES.validate_json((self.folder / "copies.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return []

    def has(self, copy: Copy) -> bool:
        return self._file(copy.id).is_file()

    def keep_only(self, copies: list[Copy]) -> None:
        draft = self.folder / "copies.draft"
        draft.write_bytes(_COPIES.dump_json(copies))
        draft.replace(self.folder / "copies.json")
        for file in set(self.folder.glob("*.arrow")) - {self._file(copy.id) for copy in copies}:
            file.unlink()

    def write(self, copy_id: str, rows: Iterable[Mapping[str, object]]) -> int:
        draft, count = self.folder / "rows.draft", 0
        texts = (to_json(row, inf_nan_mode="null") for row in rows)
        with pa.ipc.new_file(str(draft), _SCHEMA) as file:
            while batch := list(islice(texts, _BATCH_ROWS)):
                file.write_batch(pa.record_batch([batch], schema=_SCHEMA))
                count += len(batch)
        draft.replace(self._file(copy_id))
        return count

    def read(self, copy: Copy, offset: int, limit: int) -> list[dict[str, Any]]:
        """The file is mapped, so the last page costs what the first does."""
        with pa.memory_map(str(self._file(copy.id))) as file:
            texts = pa.ipc.open_file(file).read_all()["json"].slice(min(offset, copy.rows), limit)
            return [from_json(text) for text in texts.to_pylist()]

    def _file(self, copy_id: str) -> Path:
        return self.folder / f"{copy_id}.arrow"
