"""Works out from all of a table's exports how they are written, for `meshmart add`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from meshmart.core.column_names import plain_name
from meshmart.core.column_types import TEXT, Columns, ColumnType
from meshmart.core.errors import SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.files import conventions
from meshmart.sources.files.cells import cell_at
from meshmart.sources.files.conventions import DATES, NUMBERS, notation_of
from meshmart.sources.files.exports import Export, stem_and_format
from meshmart.sources.files.formats import lacking, opened, rows_of
from meshmart.sources.files.header import Head, header_doubt, looks_like_header
from meshmart.sources.files.headings import matches, name_by_position, name_columns
from meshmart.sources.files.inference import ColumnSurvey
from meshmart.sources.files.mysql_export import Backslashes
from meshmart.sources.files.questions import Answer, file_answer, question
from meshmart.sources.files.reader import Reader
from meshmart.sources.files.totals import LeftOut

_FILES_NAMED = 3


@dataclass
class Survey:
    file: FileFormat
    """The options that were given, and those that the files proved."""
    exports: list[Export] = field(default_factory=list)
    """Those that are not empty."""
    types: Columns = field(default_factory=dict)
    with_emails: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def column_called(name: str, columns: Collection[str]) -> str | None:
    """A user may give a column's heading, or the name that it gets."""
    if (name := name.strip().lower()) in columns:
        return name
    return next((column for column in columns if plain_name(column) == plain_name(name) != ""), None)


def survey(exports: Sequence[Export], file: FileFormat, key: Sequence[str] = (), texts: Collection[str] = ()) -> Survey:
    """The columns are the first export's, since those of later ones land by themselves. Their types hold all values."""
    found = Survey(file)
    _settle_dialect(found, exports, key)
    columns: dict[str, ColumnSurvey] = {}
    stated: dict[str, set[ColumnType]] = {}
    choices, remarks = [], []
    for export in exports:
        names = list(columns) or _names_in(found, export, key)
        if not columns and names:
            found.file = file = found.file.renamed(_mentioned(found.file, names))
            keys = {column_called(part, names) for part in key}
            columns = {name: ColumnSurvey(name, file, name in keys) for name in names}
        with opened(export, found.file, names) as reader:
            if not reader:
                remarks.append(f"{export.path.name} is empty, and a run will stop at it.")
                continue
            found.exports.append(export)
            choices.append(reader.choices())
            remarks += _add_file(reader, columns, stated)
    if not columns:
        raise SourceError(f"{exports[0].path} is empty: it has no header to take the columns from. Export it again.")
    found.notes += remarks[:_FILES_NAMED] + [f"There are {len(remarks) - _FILES_NAMED:,} more such remarks."] * (
        len(remarks) > _FILES_NAMED
    )
    texts = {column_called(name, columns) or name for name in texts}
    may_imply_point = not any(one.has_decimal_commas for one in columns.values())
    for name, column in columns.items():
        found.types[name] = TEXT if name in texts else _type_of(column, stated.get(name, set()), may_imply_point)
        found.notes += _doubts(column) if name not in texts else []
    found.with_emails = {name for name, column in columns.items() if column.has_emails}
    agreed = {option: value for option, value in choices[0].items() if all(one.get(option) == value for one in choices)}
    found.file = found.file.model_copy(update=agreed | _proved(found, columns) | _given(found.file, agreed))
    return found


def _given(file: FileFormat, options: Collection[str]) -> dict[str, Any]:
    return {option: value for option in options if (value := getattr(file, option)) is not None}


def _mentioned(file: FileFormat, names: Sequence[str]) -> dict[str, str]:
    given = {name for values in file.by_column.values() for name in values}
    return {name: column_called(name, names) or name for name in given}


def _settle_dialect(found: Survey, exports: Sequence[Export], key: Sequence[str]) -> None:
    if found.file.dialect:
        return
    seen = Backslashes()
    for export in exports:
        if stem_and_format(export.path)[1] in ("csv", "tsv", "txt"):
            with opened(export, found.file, key) as reader:
                if reader:
                    with reader.open_text() as text:
                        seen.add(export.path, reader.lines_of(text))
    if seen.has_null and not seen.has_others:
        found.file = found.file.model_copy(update={"dialect": "mysql"})
        found.notes.append(r"It has MySQL's escapes, so \N is NULL and \\ is one backslash.")
    elif seen.first_escape and (seen.has_null or not seen.has_others):
        raise conventions.backslashes(*seen.first_escape)


def _names_in(found: Survey, export: Export, key: Sequence[str]) -> list[str]:
    """The key helps to find the header, and bears it out."""
    with opened(export, found.file, key) as reader:
        if not reader:
            if found.file.header_lines and export.path.stat().st_size:
                raise SourceError(f"{export.path} has no header on line {found.file.header}.")
            return []
        if not (head := reader.head):
            return list(reader.positions) if not key else _names_in(found, export, ())
    _check_header(export, head, found.file, key)
    sheet = reader.choices().get("sheet")
    where = f"line {head.span.start + 1}" + f" to {head.span.stop}" * (len(head.span) > 1)
    found.notes.append(
        f"The header is {where}{f' of the sheet {sheet}' if sheet else ''}." if head.span else "There is no header."
    )
    unnamed = [at for at, heading in enumerate(head.headings) if not heading.strip()]
    used = [at for at in unnamed if any(cell_at(row, at) for row in head.body)]
    if used[:1] == [0] and _counts_rows(head):
        found.notes.append("Column 1 has no heading and only numbers the rows, so it is left out.")
        used = used[1:]
    found.notes += [f"Column {at + 1} has no heading, so it is named {name_by_position(at)}." for at in used]
    headings = [name_by_position(at) if at in used else heading for at, heading in enumerate(head.headings)]
    return list(name_columns(export.path, headings, ()))


def _counts_rows(head: Head) -> bool:
    """As the index that a data frame writes does."""
    cells = [cell_at(row, 0) for row in head.body]
    return all(cell == str(number) for cell, number in zip(cells, count(), strict=False))


def _check_header(export: Export, head: Head, file: FileFormat, key: Sequence[str]) -> None:
    if file.header_lines is None:
        is_named = bool(key) and all(
            column_called(part, [one.strip().lower() for one in head.headings]) for part in key
        )
        if doubt := header_doubt(export.path, head, is_named):
            raise doubt
    elif file.header is None and looks_like_header(head.rows, 0) and not matches(head.rows[0], head.headings):
        raise question(
            export.path,
            1,
            ["names were given for the columns, but this line looks like a header."],
            file_answer("it is one", "header", 1),
            Answer("it is a row", "file: {header: none}", "--header none"),
        )


def _add_file(reader: Reader, columns: Mapping[str, ColumnSurvey], stated: dict[str, set[ColumnType]]) -> list[str]:
    """Returns what there is to say about this file."""
    present = [name for name in columns if name in reader.positions]
    if not present:
        raise lacking(reader, columns)
    for name in present if reader.has_schema else ():
        stated.setdefault(name, set()).add(reader.column_type(name))
    studied, left_out, broken = [name for name in present if reader.column_type(name) == TEXT], LeftOut(), 0
    for chunk in rows_of(reader, studied, left_out) if studied else ():
        broken += len(chunk) - chunk.problems.null_count
        for name in studied:
            columns[name].add(reader, chunk)
    for name in studied:
        columns[name].currencies |= reader.currencies[name]
    remarks = {
        f"leaves out {left_out}": str(left_out),
        f"quarantines {broken:,} of its lines, which cannot be read as rows": broken,
        f"stops, as it lacks {', '.join(name for name in columns if name not in present)}": len(present) < len(columns),
        "lands further columns as text": reader.positions.keys() - columns.keys(),
    }
    return [f"{reader.path.name}: a run {remark}." for remark, holds in remarks.items() if holds]


def _type_of(column: ColumnSurvey, stated: set[ColumnType], may_imply_point: bool) -> ColumnType:
    """Where a schema calls digits text, they are an id."""
    if TEXT in stated and column.notation is NUMBERS:
        return TEXT
    types = stated - {TEXT} | ({column.type(may_imply_point)} if column.counts.total() else set())
    if len(types) == 1:
        return types.pop()
    if types and all(one.is_number for one in types):
        return max(types, key=lambda one: (one.kind == "double", one.scale, one.size or 0))
    return ColumnType("timestamp") if types and all(one.is_time for one in types) else TEXT


def _doubts(column: ColumnSurvey) -> list[str]:
    if column.counts_days:
        return [f"Unsure: the numbers in {column.name} are taken for a spreadsheet's days. If not, declare a number."]
    counts, odd = column.counts, column.firsts.get("other")
    kind = "number" if counts["number"] >= counts["date"] else "date"
    if not odd or counts[kind] < counts["other"]:
        return []
    return [
        f"{column.name} is text, since {counts['other']:,} of its {counts.total():,} values are not {kind}s, the first "
        f"in {odd.path.name}{f', line {odd.line}' if odd.line else ''}. If you declare a {kind} type, those rows are "
        "quarantined."
    ]


def _proved(found: Survey, columns: Mapping[str, ColumnSurvey]) -> dict[str, Any]:
    """An option is written for the whole file only if it holds for each column that it applies to."""
    options: dict[str, Any] = {}
    for option, notation in (("decimal", NUMBERS), ("dates", DATES), ("currency", NUMBERS)):
        given = getattr(found.file, option)
        values: dict[str, str] = {}
        kin = [name for name, type in found.types.items() if notation_of(type) is notation]
        for name in kin:
            declared, signs = found.file.of_column(option, name), columns[name].currencies
            if option == "currency":
                value = declared or next(iter(signs), None)
            else:
                value = (declared if isinstance(given, dict) else None) or columns[name].proved or declared
            values |= {name: value} if value else {}
        if values:
            is_common = len(values) == len(kin) and len(set(values.values())) == 1
            options[option] = (
                next(iter(values.values())) if is_common else (given if isinstance(given, dict) else {}) | values
            )
    return options
