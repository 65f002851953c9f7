"""The folder source: finds a table's exports and reads each with the reader of its format."""

import csv
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa

from meshmart.core.column_types import TEXT, ColumnType
from meshmart.core.errors import Quoted, SourceError
from meshmart.core.findings import Finding
from meshmart.project.file_format import FileFormat
from meshmart.project.tables import SourceTable
from meshmart.sources.base import LINE, PROBLEM, SEE_HEADER, Layout, Probe, SourceColumn, SourceExamination
from meshmart.sources.files.delimited import DelimitedReader
from meshmart.sources.files.exports import Export, find_exports, stem_and_format
from meshmart.sources.files.inference import infer_types
from meshmart.sources.files.json_lines import JsonLinesReader
from meshmart.sources.files.parquet import ParquetReader
from meshmart.sources.files.reader import Reader
from meshmart.sources.files.respelling import Respeller
from meshmart.sources.files.workbook import WorkbookReader

_READERS: dict[str, type[Reader]] = {
    "csv": DelimitedReader,
    "tsv": DelimitedReader,
    "jsonl": JsonLinesReader,
    "ndjson": JsonLinesReader,
    "parquet": ParquetReader,
    "xlsx": WorkbookReader,
}
_DAMAGE = (OSError, EOFError, zlib.error, BadZipFile, ParseError, csv.Error, pa.ArrowInvalid)


class FolderSource:
    reader: ClassVar[str] = "files"

    def __init__(self, location: str | Path) -> None:
        if not (folder := Path(location)).is_dir():
            raise SourceError(f"The source {folder} is not a folder")
        self.folder = folder

    def place(self, root: Path) -> str:
        return "a folder of exports"

    def examine(self, subject: str, with_binlog: bool) -> SourceExamination:
        text = "It has no binlog, so `live.capture: binlog` does nothing. Remove that."
        return SourceExamination([Finding("warning", subject, text)] * with_binlog)

    def probe(self, name: str, table: SourceTable, with_position: bool) -> Probe | None:
        if not (exports := self.exports(name)):
            return None
        last, declared = exports[-1], [column.source or ours for ours, column in table.columns.items()]
        if not (layout := self.layout(last, table.file, declared)).columns:
            raise SourceError(f"{last.path} is empty: it has no header. Export it again.")
        return Probe(str(last.path), layout, is_dated=bool(last.day))

    def exports(self, table: str) -> list[Export]:
        """The table's one undated export, or its dated ones by day."""
        return find_exports(self.folder, table)

    def layout(self, export: Export, file: FileFormat, expected: Collection[str] = ()) -> Layout:
        """The header. `expected`, the declared names in lower case, helps to find it and to spell its names."""
        with _opened(export, file, expected) as reader:
            if not reader:
                return Layout(())
            if len(expected) > 1 and not reader.has_schema and not any(name in reader.positions for name in expected):
                raise _lacking(reader, expected)
            columns = (SourceColumn(name, reader.column_type(name), "", reader.has_schema) for name in reader.positions)
            return Layout(tuple(columns), is_from_rows=not reader.has_schema)

    def infer(self, export: Export, file: FileFormat, expected: Collection[str] = ()) -> Layout:
        """The header, with types that hold all the values."""
        with _opened(export, file, expected) as reader:
            if not reader:
                return Layout(())
            types = {name: reader.column_type(name) for name in reader.positions}
            if texts := [name for name in types if types[name] == TEXT]:
                for name, found in infer_types(reader.chunks(texts), texts, file).items():
                    # Where a schema calls digits text, they are an id.
                    if not (reader.has_schema and found.is_number):
                        types[name] = found
            return Layout(
                tuple(SourceColumn(name, type) for name, type in types.items()), is_from_rows=not reader.has_schema
            )

    def read(self, export: Export, file: FileFormat, columns: Mapping[str, ColumnType]) -> Iterator[pa.RecordBatch]:
        """These columns in canonical text, then LINE and PROBLEM. A value that is not understood stays as it is."""
        with _opened(export, file, columns) as reader:
            if not reader:
                return
            if missing := [name for name in columns if name not in reader.positions]:
                raise _lacking(reader, missing)
            respeller = Respeller(reader, columns)
            for chunk in reader.chunks(list(columns)):
                arrays = [respeller.respell(chunk, name) for name in columns]
                yield pa.RecordBatch.from_arrays([*arrays, chunk.lines, chunk.problems], [*columns, LINE, PROBLEM])


def _lacking(reader: Reader, names: Collection[str]) -> SourceError:
    found = Quoted(f"Its columns are {', '.join(reader.positions)}", SEE_HEADER)
    return SourceError(f"{reader.path} has no column {', '.join(names)}. ", found)


@contextmanager
def _opened(export: Export, file: FileFormat, expected: Collection[str]) -> Iterator[Reader | None]:
    """None for a file without columns. What goes wrong while it is in use becomes a SourceError."""
    path = export.path
    _, format = stem_and_format(path)
    try:
        reader = _READERS[format](path, file, expected) if path.stat().st_size else None
        yield reader if reader and reader.positions else None
    except UnicodeError as error:
        raise SourceError(
            f"{path} is not {file.encoding} text ({getattr(error, 'reason', error)}). Declare the encoding that it "
            "was saved in, as in `file: {encoding: cp1252}`. Other common ones are gbk and utf-16"
        ) from None
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or Quoted(str(error), "it is damaged, or in another format")
        raise SourceError(f"{path} cannot be read as {format}: ", reason) from None
