"""Excel workbooks."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from meshmart.core.errors import Quoted, SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.files.header import HEAD_ROWS, find_header, matches, name_columns
from meshmart.sources.files.reader import Chunk, Reader, Row, chunks_of_rows


class WorkbookReader(Reader):
    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        super().__init__(path, file, expected)
        headers: dict[str, tuple[int, list[str]]] = {}
        with self._workbook() as workbook:
            for sheet in self._candidates(workbook.worksheets):
                head = [
                    ["" if each is None else str(each) for each in row] for row in islice(_values(sheet), HEAD_ROWS)
                ]
                if (index := find_header(head, expected)) is not None:
                    headers[sheet.title] = index + 1, head[index]
        fit = {title: matches(header, expected) for title, (_, header) in headers.items()}
        best = [title for title in fit if fit[title] == max(fit.values())]
        if len(best) > 1:
            raise SourceError(
                f"{path}: the table could be on any of the sheets {', '.join(best)}. "
                f"Declare one, as in `file: {{sheet: '{best[0]}'}}`"
            )
        self._sheet = best[0] if best else ""
        self._header_row, header = headers.get(self._sheet, (0, []))
        self.positions = name_columns(path, header, expected)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return chunks_of_rows(self._rows(), names)

    def _rows(self) -> Iterator[Row]:
        with self._workbook() as workbook:
            for number, row in enumerate(_values(workbook[self._sheet]), 1):
                if number > self._header_row and any(each is not None and str(each).strip() for each in row):
                    yield number, {name: row[at] for name, at in self.positions.items() if at < len(row)}, None

    def _candidates(self, sheets: list[Any]) -> list[Any]:
        if self.file.sheet is None:
            return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        if named := [sheet for sheet in sheets if sheet.title.lower() == self.file.sheet.lower()]:
            return named
        titles = ", ".join(sheet.title for sheet in sheets)
        raise SourceError(f"{self.path} has no sheet '{self.file.sheet}'. Its sheets are {titles}")

    @contextmanager
    def _workbook(self) -> Iterator[Any]:
        # Slow to import, and most projects have no workbooks.
        from openpyxl import load_workbook

        with self.open("rb") as content:
            try:
                workbook = load_workbook(content, read_only=True, data_only=True)
            except (KeyError, ValueError) as error:
                raise SourceError(f"{self.path} is not an Excel workbook", Quoted(f": {error}", ".")) from None
            with closing(workbook):
                yield workbook


def _values(sheet: Any) -> Iterator[list[object]]:
    # Some programs state a wrong size for the sheet, which would cut rows off.
    sheet.reset_dimensions()
    return ([_value(cell) for cell in row] for row in sheet.iter_rows())


def _value(cell: Any) -> object:
    value = cell.value
    if isinstance(value, float):
        # Excel shows 15 digits. The rest is binary noise: 0.1 + 0.2.
        return Decimal(f"{value:.15g}")
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        # An id whose leading zeros are only in its format.
        return str(value).zfill(len(cell.number_format))
    return value
