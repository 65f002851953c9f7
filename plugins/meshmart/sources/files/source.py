"""The folder source: finds a table's exports and reads each with the reader of its format."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from meshmart.core.column_types import ColumnType
from meshmart.core.errors import SourceError
from meshmart.core.findings import Finding
from meshmart.project.file_format import FileFormat
from meshmart.project.tables import SourceTable
from meshmart.sources.base import LINE, PROBLEM, Layout, Probe, SourceColumn, SourceExamination
from meshmart.sources.files.conventions import DATES, NUMBERS
from meshmart.sources.files.exports import Export, find_exports
from meshmart.sources.files.formats import lacking, opened, rows_of
from meshmart.sources.files.respelling import Earlier, Findings, Respeller, possible_in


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
        with opened(export, file, expected) as reader:
            if not reader:
                return Layout(())
            if len(expected) > 1 and not reader.has_schema and not any(name in reader.positions for name in expected):
                raise lacking(reader, expected)
            columns = (SourceColumn(name, reader.column_type(name), "", reader.has_schema) for name in reader.positions)
            return Layout(tuple(columns), is_from_rows=not reader.has_schema)

    def read(
        self,
        export: Export,
        file: FileFormat,
        columns: Mapping[str, ColumnType],
        expected: Collection[str] = (),
        earlier: Earlier = lambda column, option: (),
        findings: Findings | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """These columns in canonical text, then LINE and PROBLEM. A value that is not understood stays as it is."""
        findings = findings or Findings()
        with opened(export, file, {*columns, *expected}) as reader:
            if not reader:
                return
            if missing := [name for name in columns if name not in reader.positions]:
                raise lacking(reader, missing)
            respeller = Respeller(reader, columns, earlier, findings)
            for chunk in rows_of(reader, list(columns), findings.left_out):
                arrays = [respeller.respell(chunk, name) for name in columns]
                yield pa.RecordBatch.from_arrays([*arrays, chunk.lines, chunk.problems], [*columns, LINE, PROBLEM])
            respeller.check_currencies()

    def proof(
        self, export: Export, file: FileFormat, expected: Collection[str], column: str, option: str
    ) -> str | None:
        """The one decimal mark, or order of a date's parts, that fits a column's values."""
        with opened(export, file, {column, *expected}) as reader:
            if not reader or column not in reader.positions:
                return None
            possible = possible_in(reader, column, NUMBERS if option == NUMBERS.option else DATES)
            return next(iter(possible)) if len(possible) == 1 else None
