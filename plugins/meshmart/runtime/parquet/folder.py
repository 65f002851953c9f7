"""The published folder: files that never change, and a list of them that is swapped whole.

tables.json                     the list
_files/<table>/<name>.parquet   the files
_versions/<id>/<table>/         hard links to the files of one list     } not in object storage,
current                         a symbolic link to the latest of these  } which has no links
"""

import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel, ValidationError

from meshmart.connections.storage import place_at, storage_of
from meshmart.core.business_time import now
from meshmart.core.fingerprints import fingerprint
from meshmart.project.graph import Project

KEPT_AFTER_REPLACEMENT = timedelta(minutes=15)
"""How long a reader that has just begun has to finish."""

_FILES, _VERSIONS, _CURRENT = "_files", "_versions", "current"


class Table(BaseModel):
    fingerprint: str
    columns: dict[str, str]
    left_out: list[str]
    """The columns that are personal, or not known not to be."""
    rows: int
    files: list[str]
    """From the published folder."""


class Manifest(BaseModel):
    warehouse: str = ""
    first_loaded_at: datetime | None = None
    """Tells the warehouse also after a move or a restore."""
    tables: dict[str, Table] = {}
    replaced: dict[str, datetime] = {}
    """Files and versions that are only kept for readers who have begun, and since when."""

    @property
    def version(self) -> str:
        return f"{_VERSIONS}/{fingerprint({name: table.files for name, table in self.tables.items()})[:16]}"

    @property
    def paths(self) -> set[str]:
        return {self.version, *(file for table in self.tables.values() for file in table.files)}


def file_of(table: str, part: str, content: str) -> str:
    return f"{_FILES}/{table}/{part}.{content[:16]}.parquet"


class ParquetFolder:
    """A writer holds the warehouse's lock of this name."""

    LOCK = "parquet"

    def __init__(self, project: Project) -> None:
        named = project.settings.parquet and project.settings.parquet.folder
        self.place = place_at(named, project.root) if named else storage_of(project) / "parquet"
        self.list = self.place / "tables.json"

    def manifest(self) -> Manifest:
        try:
            return Manifest.model_validate_json(self.list.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return Manifest()

    def stored(self) -> set[str]:
        folders = [f"{_FILES}/{table.name}" for table in (self.place / _FILES).children()]
        return {f"{folder}/{one.name}" for folder in (*folders, _VERSIONS) for one in (self.place / folder).children()}

    def switch(self, before: Manifest, after: Manifest, keeps_replaced: bool) -> None:
        """The new list's files are there. Whatever is cut short here, the next call finishes."""
        moment = now().replace(tzinfo=UTC)
        replaced = dict.fromkeys(before.paths if before.tables else (), moment) | before.replaced
        after.replaced = {
            path: since
            for path, since in sorted(replaced.items())
            if keeps_replaced and path not in after.paths and since > moment - KEPT_AFTER_REPLACEMENT
        }
        if after != before:
            self.list.write_bytes(after.model_dump_json(indent=2).encode())
        if folder := self.place.local:
            _link(folder, after)
        for path in self.stored() - after.paths - after.replaced.keys():
            (self.place / path).remove()
        for table in (self.place / _FILES).children():
            if table.name not in after.tables and not table.children():
                table.remove()

    def erase(self) -> None:
        if folder := self.place.local:
            (folder / _CURRENT).unlink(missing_ok=True)
        for place in (self.place / _VERSIONS, self.place / _FILES, self.list):
            place.remove()


def _link(folder: Path, manifest: Manifest) -> None:
    current, version = folder / _CURRENT, folder / manifest.version
    if not version.is_dir():
        shutil.rmtree(draft := version.with_name(".draft"), ignore_errors=True)
        draft.mkdir(parents=True)
        for name, table in manifest.tables.items():
            (draft / name).mkdir()
            for file in (folder / path for path in table.files):
                # A month's name changes with its rows, so that a read across a switch fails rather than mixes them.
                _share(file, draft / name / (f"{name}.parquet" if file.name.startswith(f"{name}.") else file.name))
        draft.rename(version)
    if not current.is_symlink() or current.readlink() != Path(manifest.version):
        (link := folder / f".{_CURRENT}").unlink(missing_ok=True)
        link.symlink_to(manifest.version)
        link.replace(current)


def _share(file: Path, name: Path) -> None:
    try:
        os.link(file, name)
    except OSError:
        shutil.copyfile(file, name)
