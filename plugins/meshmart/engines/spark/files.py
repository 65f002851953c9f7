"""The warehouse's folder, as the driver sees it. Paths are relative to it."""

from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from meshmart.core.errors import MeshmartError


class Files:
    root: str

    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            self.system, self.root = (
                (fs.LocalFileSystem(), folder.removeprefix("file://"))
                if folder.startswith("file://")
                else fs.FileSystem.from_uri(folder.replace("s3a://", "s3://"))
            )
        except (pa.ArrowException, OSError) as error:
            raise MeshmartError(f"Cannot use the warehouse's folder: {error}") from None

    def uri(self, path: str) -> str:
        return f"{self.folder}/{path}"

    def _listing(self, path: str, recursive: bool) -> list[fs.FileInfo]:
        return self.system.get_file_info(fs.FileSelector(f"{self.root}/{path}", True, recursive))

    def folders(self, path: str) -> dict[str, datetime | None]:
        """Those directly in a folder, with the times at which they last changed."""
        return {entry.base_name: entry.mtime for entry in self._listing(path, False) if not entry.is_file}

    def parquet_files(self, path: str) -> list[fs.FileInfo]:
        found = (entry for entry in self._listing(path, True) if entry.is_file and entry.extension == "parquet")
        return [entry for entry in found if "/_temporary/" not in entry.path]

    def open(self, file: fs.FileInfo) -> pq.ParquetFile:
        return pq.ParquetFile(file.path, filesystem=self.system)

    def rows_by_folder(self, path: str) -> Counter[str]:
        rows = Counter[str]()
        for file in self.parquet_files(path):
            with self.open(file) as opened:
                rows[file.path.removeprefix(f"{self.root}/").rpartition("/")[0]] += opened.metadata.num_rows
        return rows

    def upload(self, file: Path, path: str) -> None:
        self.make(path)
        fs.copy_files(
            str(file.resolve()),
            f"{self.root}/{path}/rows.parquet",
            source_filesystem=fs.LocalFileSystem(),
            destination_filesystem=self.system,
        )

    def make(self, path: str) -> None:
        self.system.create_dir(f"{self.root}/{path}")

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.system.delete_dir(f"{self.root}/{path}")

    def read_text(self, path: str) -> str | None:
        try:
            with self.system.open_input_stream(f"{self.root}/{path}") as stream:
                return str(stream.read().decode())
        except FileNotFoundError:
            return None

    def write_text(self, path: str, text: str) -> None:
        self.make("")
        with self.system.open_output_stream(f"{self.root}/{path}") as stream:
            stream.write(text.encode())
