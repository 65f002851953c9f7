"""A report as an Excel workbook: its rows in typed cells, any further tables, and a sheet that says what they are."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from meshmart.engines.base import Row
from meshmart.reports.columns import ALL, Column, is_number, name_beside
from meshmart.reports.edition import ROW_TYPE, Edition
from meshmart.reports.subtotals import Hierarchy

SHEET_ROWS = 1_048_575
"""Excel's limit, less the header."""
_EXACT_DIGITS = 15
_FIRST_YEAR = 1900
_BOLD, _HEADER_FONT, _HEADER_FILL = Font(bold=True), Font(bold=True, color="FFFFFF"), PatternFill("solid", "1F5F8B")


def _text(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, re.sub("[\ufffe\uffff]", "\ufffd", ILLEGAL_CHARACTERS_RE.sub("\ufffd", text)))
    # Left to itself, openpyxl takes =1+1 for a formula and #N/A for an error.
    cell.data_type = "s"
    return cell


def _excel_holds(value: object) -> bool:
    """It would round a longer number, and has no earlier dates. Those go in as text."""
    if isinstance(value, date):
        return value.year >= _FIRST_YEAR and not getattr(value, "tzinfo", None)
    return is_number(value) and (isinstance(value, float) or len(Decimal(value).as_tuple().digits) <= _EXACT_DIGITS)


def _cell(sheet: Any, column: Column, value: Any) -> Any:
    if value is None and not column.is_name:
        return WriteOnlyCell(sheet)
    if not _excel_holds(value):
        return _text(sheet, column.text(value))
    cell = WriteOnlyCell(sheet, int(value) if isinstance(value, bool) else value)
    if isinstance(value, date):
        cell.number_format = "yyyy-mm-dd hh:mm:ss" if isinstance(value, datetime) else "yyyy-mm-dd"
    elif column.format == "percent":
        cell.number_format = "0.0%"
    elif column.is_amount:
        cell.number_format = f"#,##0.{'0' * column.decimals}".rstrip(".")
    return cell


def _cells(sheet: Any, columns: Sequence[Column], row: Row, totalled_over: set[int]) -> list[Any]:
    cells = [_cell(sheet, column, row[column.place]) for column in columns]
    for key in (columns[place] for place in totalled_over):
        for column in (key, name_beside(key, columns) or key):
            if row[column.place] is None:
                cells[column.place] = _text(sheet, ALL)
    for cell in cells if totalled_over else ():
        cell.font = _BOLD
    return cells


def _add_table(
    book: Workbook,
    title: str,
    columns: Sequence[Column],
    rows: list[Row],
    currency: str,
    hierarchy: Hierarchy | None = None,
) -> None:
    # A sheet's name has at most 31 characters, a number included, and few punctuation marks.
    title = re.sub(r"[^\w ,.()-]", " ", title)[:27].strip() or "Table"
    for number, start in enumerate(range(0, len(rows) or 1, SHEET_ROWS), 1):
        sheet, part = book.create_sheet(title if number == 1 else f"{title} {number}"), rows[start : start + SHEET_ROWS]
        sheet.freeze_panes = "A2"
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{len(part) + 1}"
        header = [_text(sheet, column.heading(currency)) for column in columns]
        for column, cell in zip(columns, header, strict=True):
            cell.font, cell.fill = _HEADER_FONT, _HEADER_FILL
            width = max([len(cell.value) + 2, *(len(column.text(row[column.place])) for row in part)])
            sheet.column_dimensions[get_column_letter(column.place + 1)].width = min(width + 3, 90)
        sheet.append(header)
        for at, row in enumerate(part, start):
            sheet.append(_cells(sheet, columns, row, hierarchy.totalled_over(at) if hierarchy else set()))


def _add_about(book: Workbook, edition: Edition) -> None:
    sheet, report = book.create_sheet("About"), edition.answer.report
    sheet.column_dimensions["A"].width, sheet.column_dimensions["B"].width = 16, 100
    notes = [*filter(None, [edition.warning, edition.restated]), *edition.notes, *edition.certainty]
    if edition.row_types and edition.hierarchy:
        notes.append("To add up a column, take only the rows whose row type is detail. The others are their subtotals.")
    lines = [("Report", report.title), ("Description", report.fields.description), *edition.facts]
    for label, text in [*lines, *(("Note", note) for note in notes)]:
        left, right = _text(sheet, label), _text(sheet, text)
        left.font, left.alignment, right.alignment = _BOLD, Alignment(vertical="top"), Alignment(wrap_text=True)
        if text:
            sheet.append([left, right])


def write_workbook(file: Path, edition: Edition) -> None:
    book = Workbook(write_only=True)
    columns = edition.columns
    if edition.row_types is not None:
        columns = [*columns, Column(ROW_TYPE, len(columns), "Row type", "text")]
    _add_table(book, "Report", columns, edition.marked_rows, edition.currency, edition.hierarchy)
    for extra in edition.answer.extras:
        _add_table(book, extra.title, edition.columns_of_extra(extra), extra.rows, edition.currency)
    _add_about(book, edition)
    book.save(file)
