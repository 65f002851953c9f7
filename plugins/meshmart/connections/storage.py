"""Where a project's own files are kept: pages, reports, served tables and the archive. A folder, or object storage."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from uuid import uuid4

from filelock import FileLock

from meshmart.connections.locations import STATE_FOLDER
from meshmart.connections.urls import safe_name
from meshmart.core.errors import DeclarationError

if TYPE_CHECKING:
    from pyarrow import NativeFile
    from pyarrow.fs import FileInfo, FileSystem

    from meshmart.project.graph import Project

VARIABLE = "MESHMART_STORAGE"
_CHUNK = 8 << 20


def named_storage() -> str | None:
    """What the variable says, which wins over meshmart.yaml."""
    if (location := os.environ.get(VARIABLE)) is not None and not location.strip():
        raise DeclarationError(f"{VARIABLE} is set but empty. Give it a value, or unset it.")
    return location and location.strip()


def is_storage_named(project: "Project") -> bool:
    return bool(named_storage() or project.settings.storage)


def storage_of(project: "Project") -> "Place":
    return place_at(named_storage() or project.settings.storage or STATE_FOLDER, project.root)


def place_at(location: str, root: Path) -> "Place":
    """A folder, which counts from `root`, or a URL such as s3://bucket/prefix."""
    location = location.removeprefix("file://")
    if "://" in location:
        files, path = _connected(location, os.getpid())
        return Place(files, path.rstrip("/"), safe_name(location).rstrip("/"))
    from pyarrow.fs import LocalFileSystem

    folder = str(root / Path(location).expanduser())
    return Place(LocalFileSystem(), folder, folder)


@cache
def _connected(url: str, process: int) -> tuple["FileSystem", str]:
    """Once for each process, since a client's connections do not survive a fork."""
    from pyarrow import ArrowException
    from pyarrow.fs import FileSystem

    try:
        return FileSystem.from_uri(url)
    except (ArrowException, OSError) as error:
        # Arrow quotes the URL, which may hold a secret key.
        reason = "" if "@" in url else f" {error}"
        raise DeclarationError(
            f"Cannot open {safe_name(url)}. Name a folder, or a URL such as s3://bucket/prefix?region=eu-west-1."
            + reason
        ) from None


@dataclass(frozen=True)
class Place:
    """A file or a folder, which need not exist. A file appears whole or not at all. What fails raises an OSError."""

    files: "FileSystem" = field(compare=False, repr=False)
    path: str = field(compare=False, repr=False)
    address: str
    """Without any login."""

    def __truediv__(self, name: str) -> "Place":
        return Place(self.files, f"{self.path}/{name}", f"{self.address}/{name}")

    def __str__(self) -> str:
        return self.address

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def local(self) -> Path | None:
        """None in object storage."""
        return Path(self.path) if self.files.type_name == "local" else None

    def is_file(self) -> bool:
        return self._info().is_file

    def has_bucket(self) -> bool:
        from pyarrow.fs import FileType

        return self.files.get_file_info(self.path.partition("/")[0]).type != FileType.NotFound

    def size(self) -> int:
        return self._info().size or 0

    def listing(self) -> list["Listed"]:
        """What a folder holds, by name. Empty if there is no such folder."""
        from pyarrow.fs import FileSelector

        try:
            found = self.files.get_file_info(FileSelector(self.path, allow_not_found=True))
        except NotADirectoryError:
            return []
        listed = (Listed(self / one.base_name, one.is_file, (one.mtime_ns or 0) / 1e9) for one in found)
        return sorted(listed, key=lambda one: one.place.name)

    def children(self) -> list["Place"]:
        return [one.place for one in self.listing()]

    def open(self) -> "NativeFile":
        """For reading, at any offset."""
        return self.files.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def copy_to(self, file: Path) -> Path:
        with self.open() as source, file.open("wb") as target:
            shutil.copyfileobj(source, target, _CHUNK)
        return file

    def write_bytes(self, content: bytes) -> None:
        with self.drafted() as draft:
            draft.write_bytes(content)

    @contextmanager
    def drafted(self) -> Iterator[Path]:
        """Gives a path on this machine. The file written there takes this place when the block ends well.

        A process that is killed may leave its draft beside the file, under a name that starts with a dot.
        """
        if file := self.local:
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_name(f".{uuid4().hex}.draft")
            try:
                yield draft
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)
        else:
            with TemporaryDirectory(prefix="meshmart-") as folder:
                yield (draft := Path(folder, self.name))
                self._upload(draft)

    @contextmanager
    def drafted_folder(self, last: str) -> Iterator[Path]:
        """The same for a new folder. Object storage cannot rename one, so there it is whole once it has `last`."""
        if folder := self.local:
            draft = folder.with_name(f".{folder.name}")
            draft.mkdir(parents=True)
            try:
                yield draft
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        else:
            with TemporaryDirectory(prefix="meshmart-") as name:
                yield (draft := Path(name))
                for file in sorted(filter(Path.is_file, draft.rglob("*")), key=lambda file: file == draft / last):
                    (self / file.relative_to(draft).as_posix())._upload(file)

    def remove(self) -> None:
        """A file, or a folder with all that it holds. Does nothing if there is neither."""
        with suppress(FileNotFoundError, NotADirectoryError):
            (self.files.delete_file if self.is_file() else self.files.delete_dir)(self.path)

    def locked(self) -> AbstractContextManager[object]:
        """Takes this file as a lock. Object storage has none."""
        return FileLock(self.local) if self.local else nullcontext()

    def _info(self) -> "FileInfo":
        return self.files.get_file_info(self.path)

    def _upload(self, file: Path) -> None:
        with file.open("rb") as source, self.files.open_output_stream(self.path, compression=None) as target:
            shutil.copyfileobj(source, target, _CHUNK)


@dataclass(frozen=True)
class Listed:
    place: Place
    is_file: bool
    changed_at: float
    """In seconds since 1970. 0 for a folder in object storage."""
