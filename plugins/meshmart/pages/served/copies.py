"""The files under served/<table>/ in the storage: copies that never change, and a list that is swapped whole."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from meshmart.connections.storage import Place, storage_of
from meshmart.core.fingerprints import fingerprint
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


def served_folder(project: Project) -> Place:
    return storage_of(project) / "served"


class ServedTable:
    """Takes only the name of a declared table."""

    def __init__(self, project: Project, table: str) -> None:
        self.folder = served_folder(project) / table
        self.lock_name = f"serve_{fingerprint(table)}"
        """Of the warehouse's lock that a writer holds, which reaches every machine."""

    def copies(self) -> list[Copy]:
        """The current one first. A list that a power cut has damaged counts as not written."""
        try:
            return _COPIES.validate_json((self.folder / "copies.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return []

    def has(self, copy: Copy) -> bool:
        return self._file(copy.id).is_file()

    def keep_only(self, copies: list[Copy]) -> None:
        listed = self.folder / "copies.json"
        listed.write_bytes(_COPIES.dump_json(copies))
        for file in set(self.folder.children()) - {listed, *(self._file(copy.id) for copy in copies)}:
            file.remove()

    def write(self, copy_id: str, rows: Iterable[Mapping[str, object]]) -> int:
        count, texts = 0, (to_json(row, inf_nan_mode="null") for row in rows)
        with self._file(copy_id).drafted() as draft, pa.ipc.new_file(str(draft), _SCHEMA) as file:
            while batch := list(islice(texts, _BATCH_ROWS)):
                file.write_batch(pa.record_batch([batch], schema=_SCHEMA))
                count += len(batch)
        return count

    def read(self, copy: Copy, offset: int, limit: int) -> list[dict[str, Any]]:
        """Only the page's batches are fetched, so the last page costs what the first does."""
        first, end = offset // _BATCH_ROWS, -(-min(offset + limit, copy.rows) // _BATCH_ROWS)
        with self._file(copy.id).open() as file:
            batches = map(pa.ipc.open_file(file).get_batch, range(first, end))
            texts = pa.Table.from_batches(list(batches), _SCHEMA)["json"]
        return [from_json(text) for text in texts.slice(min(offset % _BATCH_ROWS, len(texts)), limit).to_pylist()]

    def _file(self, copy_id: str) -> Place:
        return self.folder / f"{copy_id}.arrow"
