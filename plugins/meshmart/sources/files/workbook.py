"""Excel workbooks."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from meshmart.core.column_names import is_identifier
from meshmart.core.errors import Quoted, SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import numbers
from meshmart.sources.files.cells import extent, filled, is_value
from meshmart.sources.files.header import Head, find_head, head_rows
from meshmart.sources.files.headings import matches, name_columns
from meshmart.sources.files.questions import file_answer, question
from meshmart.sources.files.reader import ABOVE_HEADER, Chunk, Reader, Row, canonical, chunks_of_rows, problem
from meshmart.sources.files.sheet_marks import Marks, marked_parts, marks_in

_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff])_")


@dataclass(frozen=True)
class Unread:
    """A cell that has no value to take."""

    reason: str
    shown: str = ""


@dataclass(frozen=True)
class Repeated:
    """A number that is merged down over further rows. To repeat an amount would multiply its sum."""

    value: object


@dataclass(frozen=True)
class Money:
    value: object
    currency: str


class WorkbookReader(Reader):
    head: Head

    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        super().__init__(path, file, expected)
        heads: dict[str, Head] = {}
        self._marks: dict[str, Marks] = {}
        with self.open("rb") as content, ZipFile(content) as archive:
            marked = marked_parts(path, archive)
            with self._workbook() as workbook:
                for sheet in self._candidates(workbook.worksheets):
                    # openpyxl has no public name for the part that holds a sheet.
                    part = sheet._worksheet_path
                    self._marks[sheet.title] = marks_in(archive, part) if part in marked else Marks()
                    rows = [list(map(_shown, row)) for row in islice(self._cells(sheet), head_rows(file))]
                    width = max(map(extent, rows), default=0)
                    head = find_head([(row + [""] * width)[:width] for row in rows], file, expected)
                    heads |= {sheet.title: head} if head.headings else {}
        self._has_others = len(heads) > 1
        self._sheet = self._chosen(heads, expected)
        self.head = heads.get(self._sheet) or Head([], range(0), [])
        self.positions = name_columns(path, self.head.headings, expected)

    def choices(self) -> dict[str, object]:
        return {"sheet": self._sheet} if self._has_others else {}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        return chunks_of_rows(self._rows(names), list(self.positions))

    def _chosen(self, heads: dict[str, Head], expected: Collection[str]) -> str:
        fit = {title: matches(head.headings, expected) for title, head in heads.items()}
        best = [title for title in fit if fit[title] == max(fit.values())]
        if len(best) > 1 and not fit[best[0]]:
            best = [title for title in best if not _is_prose(heads[title])] or best
        if len(best) > 1:
            doubt = f"the table could be on any of the sheets {', '.join(best)}."
            raise question(self.path, None, [doubt], *(file_answer(f"it is {one}", "sheet", one) for one in best[:2]))
        return best[0] if best else ""

    def _rows(self, wanted: Collection[str]) -> Iterator[Row]:
        head, wanted = self.head, set(wanted)
        with self._workbook() as workbook:
            for at, row in enumerate(self._cells(workbook[self._sheet])):
                if at in head.strays:
                    yield at + 1, {}, problem(ABOVE_HEADER, ",".join(map(_shown, row)))
                elif at >= head.end and any(each is not None and str(each).strip() for each in row):
                    record = {name: self._settled(name, row[c]) for name, c in self.positions.items() if c < len(row)}
                    unread = {name: cell for name, cell in record.items() if isinstance(cell, Unread)}
                    reasons = [f"{name} {cell.reason}" for name, cell in unread.items() if name in wanted]
                    trouble = problem(reasons[0].replace(": ", " "), ",".join(map(_shown, row))) if reasons else None
                    yield at + 1, record | dict.fromkeys(unread), trouble

    def _settled(self, name: str, cell: object) -> object:
        if isinstance(cell, Repeated):
            return self._settled(name, cell.value) if is_identifier(name) else Unread("is merged with the row above")
        if not isinstance(cell, Money):
            return cell
        if not numbers.is_allowed(cell.currency, self.file.of_column("currency", name)):
            return Unread("is in another currency")
        self.currencies[name].add(cell.currency)
        return cell.value

    def _cells(self, sheet: Any) -> Iterator[list[object]]:
        # Some programs state a wrong size for the sheet, which would cut rows off.
        sheet.reset_dimensions()
        marks = self._marks[sheet.title]
        merging: list[tuple[int, int, int, int, object]] = []
        for number, cells in enumerate(sheet.iter_rows(), 1):
            row = [_value(cell) for cell in cells]
            if marks.uncalculated:
                unsaved = Unread("is a formula that has no saved result")
                row = [unsaved if (number, at) in marks.uncalculated else one for at, one in enumerate(row, 1)]
            for bottom, left, right in marks.merged.get(number, ()):
                if left <= len(row) and row[left - 1] is not None:
                    merging.append((number, bottom, left, right, row[left - 1]))
            merging = [one for one in merging if one[1] >= number]
            if merging and any(one is not None for one in row):
                for top, _, left, right, value in merging:
                    row += [None] * (right - len(row))
                    row[left:right] = [Unread("is merged with the cell to its left")] * (right - left)
                    is_amount = number > top and isinstance(value, int | Decimal | Money)
                    row[left - 1] = Repeated(value) if is_amount else value
            yield row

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


def _is_prose(head: Head) -> bool:
    """A sheet of notes has one cell in a row, and no numbers."""
    return all(filled(row) <= 1 and not any(map(is_value, row)) for row in head.rows)


def _shown(cell: object) -> str:
    if isinstance(cell, Repeated | Money):
        return _shown(cell.value)
    return cell.shown if isinstance(cell, Unread) else cell if isinstance(cell, str) else canonical(cell) or ""


def _value(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e":
        return Unread("holds a spreadsheet's error", str(value))
    if isinstance(value, str):
        return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value) if "_x" in value else value
    if type(value) not in (int, float):
        return value
    format = cell.number_format
    if isinstance(value, float):
        # Excel shows 15 digits. The rest is binary noise: 0.1 + 0.2.
        value = Decimal(f"{value:.15g}")
    elif re.fullmatch("00+", format):
        # An id whose leading zeros are only in its format.
        return str(value).zfill(len(format))
    return Money(value, currency) if (currency := _currency_of(format)) else value


@lru_cache(256)
def _currency_of(format: str) -> str | None:
    """`[$€-407]` is the euro in German, and `[$-407]` is just German."""
    return numbers.currency_in(re.sub(r"\[\$([^-\]]*)[^\]]*\]", r"\1", format))
