"""Writes a table's declaration from what the source says about it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import yaml

from meshmart.core.column_types import INTEGER, TEXT, TIMESTAMP, Columns, ColumnType
from meshmart.core.errors import MeshmartError, SourceError, quoting
from meshmart.project.collations import collation_in
from meshmart.project.documents import parse
from meshmart.project.file_format import FileFormat
from meshmart.project.graph import TABLES_FOLDER, Project
from meshmart.project.settings import DAILY_FLOW, MAIN_SOURCE
from meshmart.project.tables import KINDS, reserved_columns
from meshmart.runtime.run import Run
from meshmart.sources import source_at
from meshmart.sources.base import Layout, SourceColumn
from meshmart.sources.database import DatabaseSource
from meshmart.sources.files import Export, FolderSource

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseTable

_EXPORTS_LOOKED_AT = 5
_MONEY = re.compile(r"(^|[_ ])(price|cost|amount|total|revenue|discount|tax|fee|balance)$")


def _roomy(name: str, seen: ColumnType) -> ColumnType:
    """Prices that happen to be whole today will not always be."""
    return ColumnType("decimal", 18, 2) if seen == INTEGER and _MONEY.search(name) else seen


def _wider(one: ColumnType, other: ColumnType) -> ColumnType:
    if one == other:
        return one
    if one.is_number and other.is_number:
        return max(one, other, key=lambda column: (column.kind == "double", column.scale, column.size or 0))
    return TIMESTAMP if one.is_time and other.is_time else TEXT


def _layout_of_files(
    source: FolderSource, exports: Sequence[Export], file: FileFormat, expected: Sequence[str]
) -> Layout:
    """The first export's columns, since those of later ones land by themselves, in types that hold the latest too."""
    layouts = [
        source.infer(export, file, expected) for export in dict.fromkeys([exports[0], *exports[-_EXPORTS_LOOKED_AT:]])
    ]
    seen = [column for layout in layouts for column in layout.columns]
    names = [column.name for column in layouts[0].columns]
    widest = {name: reduce(_wider, (column.type for column in seen if column.name == name)) for name in names}
    return replace(layouts[0], columns=tuple(SourceColumn(name, _roomy(name, type)) for name, type in widest.items()))


def _hold_only_changes(source: FolderSource, exports: Sequence[Export], file: FileFormat, key: Sequence[str]) -> bool:
    """Whether the last export lacks most keys of the one before it, as one day's sales do."""
    if len(exports) < 2:
        return False
    before, last = (
        pa.Table.from_batches(batches).select(key)
        if (batches := list(source.read(export, file, dict.fromkeys(key, TEXT))))
        else None
        for export in exports[-2:]
    )
    return bool(before and last and 2 * before.join(last, list(key), join_type="left semi").num_rows < before.num_rows)


def _set_on_update(table: "DatabaseTable") -> list[str]:
    """The columns with ON UPDATE CURRENT_TIMESTAMP."""
    if table.connection.dialect.name not in ("mysql", "mariadb"):
        return []
    query = """SELECT column_name FROM information_schema.columns
               WHERE table_schema = DATABASE() AND table_name = %s AND extra LIKE %s ORDER BY ordinal_position"""
    found = table.connection.exec_driver_sql(query, (str(table.table.name), "%on update%"))
    return [name.strip().lower() for (name,) in found]


def _modified_at(stamped: Sequence[str], cursor: str | None, types: Columns) -> str | None:
    """A column that the server sets goes before a cursor that the application does."""
    candidates = [cursor] if cursor in stamped else [*stamped, cursor]
    return next((name for name in candidates if name and types[name] == TIMESTAMP), None)


def _key_collations(layout: Layout, key: Sequence[str]) -> dict[str, str]:
    found = {column.name: collation_in(column.native) for column in layout.columns if column.type.kind == "text"}
    return {name: collation for name, (collation, is_key) in found.items() if collation and (is_key or name in key)}


def _table_name(source_table: str) -> str:
    return "ods_" + re.sub(r"\W+", "_", source_table.lower()).strip("_")[:48]


# Until the table is declared, nothing says that its rows are not personal.
@quoting(is_allowed=False)
def add_table(
    run: Run,
    table: str,
    kind: str,
    key: Sequence[str],
    cursor: str | None,
    file: FileFormat,
    connection: str,
    flow: str,
) -> Path:
    project, name = run.project, _table_name(table)
    if name in project.steps and project.steps[name].connection != connection:
        name = _table_name(f"{connection}_{table}")
    relative = f"{TABLES_FOLDER}/{name}.yaml"
    if name in project.steps:
        raise MeshmartError(f"{name} is declared already, in {project.steps[name].file}. Edit that file.")
    keeps_changes = kind in ("incremental", "zipper")
    if cursor and not keeps_changes:
        raise MeshmartError(f"A {kind} table is always read whole, so it takes no --cursor.")
    source, exports = source_at(run.connections.location_of(connection)), []
    stamped: list[str] = []
    key, cursor = [part.strip().lower() for part in key], cursor and cursor.strip().lower()
    if isinstance(source, FolderSource):
        if not (exports := source.exports(table)):
            raise SourceError(f"The folder of {table} holds no export to read the columns from.")
        layout = _layout_of_files(source, exports, file, [*key, *filter(None, [cursor])])
    else:
        assert isinstance(source, DatabaseSource)
        with source.open(table) as opened:
            layout, stamped = opened.layout, _set_on_update(opened)
    types = {column.name: column.type for column in layout.columns}
    key = key or list(layout.key)
    for column in filter(None, [*key, cursor]):
        if column not in types:
            raise SourceError(f"{table} has no column {column}. ", layout.hint(column, may_quote=False))
    if keeps_changes and not key:
        raise SourceError(f"{table} has no primary key. Name the columns that identify a row with --key.")
    names = {column: f"source_{column}" if column in reserved_columns(kind) else column for column in types}

    fields: dict[str, Any] = {"kind": kind, "source": table}
    if connection != MAIN_SOURCE:
        fields["connection"] = connection
    if flow != DAILY_FLOW:
        fields["flow"] = flow
    if key:
        fields["key"] = [names[column] for column in key]
    if cursor:
        fields["cursor"] = names[cursor]
    if kind == "zipper":
        if modified_at := _modified_at(stamped, cursor, types):
            fields["modified_at"] = names[modified_at]
        if (usual := name.removeprefix("ods_").removeprefix("dim_") + "_key") in types:
            fields["surrogate_key"] = usual.removesuffix("key") + "version_key"
    if kind == "incremental" and isinstance(source, FolderSource) and _hold_only_changes(source, exports, file, key):
        fields["exports"] = "changes"
    if file != FileFormat():
        fields["file"] = file.model_dump(exclude_defaults=True)
    if collations := _key_collations(layout, key):
        fields["collations"] = {names[column]: collation for column, collation in collations.items()}
    fields["columns"] = {
        names[column]: str(type) if names[column] == column else {"type": str(type), "from": column}
        for column, type in types.items()
    }
    parse(KINDS[kind], fields, relative)
    path = project.root / relative
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(fields, sort_keys=False, allow_unicode=True), encoding="utf-8")
    try:
        Project.load(project.root)
    except MeshmartError:
        path.unlink()
        raise
    return path
