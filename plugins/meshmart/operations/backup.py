"""ODS and the state as a folder of Parquet files, the same for every engine. DW and DM follow from these."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from meshmart.core.errors import MeshmartError
from meshmart.core.statements import TRUE, among, no_rows, sql
from meshmart.engines import Warehouse
from meshmart.engines.local_stage import parquet
from meshmart.loads.ods import create_view, stored_shape
from meshmart.project.tables import Type
from meshmart.state.inventory import foreign_names
from meshmart.state.ledger import Ledger
from meshmart.state.migrations import drop_unusable_days, migrated, refuse_newer, stored_types, stored_version
from meshmart.state.schema import FORMAT_VERSION, META
from meshmart.state.tables import LoadState, TableState, states_of, stored_columns, typed_state
from meshmart.state.target import Target

MANIFEST = "manifest.json"


class SavedTable(BaseModel):
    columns: dict[str, Type]
    key: list[str]
    indexes: list[list[str]]
    rows: int
    sha256: str


class Version(BaseModel):
    format_version: int


class Manifest(Version):
    tables: dict[str, SavedTable]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def back_up(target: Target, folder: Path, on_table: Callable[[str], None] = lambda table: None) -> Manifest:
    """The folder appears only when it is complete."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MeshmartError(f"{folder} exists already. Give a new folder, so that no backup is overwritten.")
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    with target.reading() as warehouse:
        manifest = Manifest(format_version=(version := stored_version(warehouse) or FORMAT_VERSION), tables={})
        draft.mkdir(mode=0o700, parents=True)
        landed = {table: one for table, one in states_of(LoadState, Ledger(warehouse).states()).items() if one.columns}
        stored = warehouse.tables() - {"meta_format"}
        shapes = {
            table: replace(shape, columns=stored_types(table, version, warehouse.state.column_names(table)))
            for table, shape in META.items()
            if table in stored
        }
        for table, state in landed.items():
            step = target.project.steps.get(table)
            cursor = getattr(step.declaration, "cursor", None) if step else None
            shapes[table] = stored_shape(state, cursor if cursor in state.columns else None)
        for table, shape in shapes.items():
            on_table(table)
            # A derived table without a state is built anew.
            where = among("table_name", landed) if table == "meta_table" else TRUE
            query = sql("SELECT {names} FROM {table} WHERE {where}", names=shape.columns, table=table, where=where)
            rows, path = warehouse.pull(query, shape.columns), draft / f"{table}.parquet"
            warehouse.stage.save(rows, path)
            warehouse.stage.drop(rows)
            manifest.tables[table] = SavedTable(
                columns=shape.columns,
                key=list(shape.key),
                indexes=[list(index) for index in shape.indexes],
                rows=rows.count,
                sha256=_sha256(path),
            )
    (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    draft.rename(folder)
    return manifest


def _read_manifest(folder: Path) -> Manifest:
    try:
        text = (folder / MANIFEST).read_bytes()
        refuse_newer(Version.model_validate_json(text).format_version, f"The backup {folder}")
        manifest = Manifest.model_validate_json(text)
    except (OSError, ValidationError):
        raise MeshmartError(f"{folder} is not a backup: it has no readable {MANIFEST}.") from None
    for table, saved in manifest.tables.items():
        path = folder / f"{table}.parquet"
        if not path.is_file() or _sha256(path) != saved.sha256:
            raise MeshmartError(f"The backup is damaged: {path} is missing or has changed. Nothing was restored.")
    return manifest


def _saved_states(warehouse: Warehouse, folder: Path, manifest: Manifest) -> dict[str, LoadState]:
    """Where a table was being reshaped, the saved columns tell how far that had come."""
    states = {}
    query = sql("SELECT table_name, state FROM {file}", file=parquet(folder / "meta_table.parquet"))
    for table, text in warehouse.stage.local.rows(query):
        state = typed_state(json.loads(text)).as_type(LoadState)
        after = state.reshaping.after if state.reshaping else None
        if after and stored_shape(after).columns == manifest.tables[table].columns:
            state = after
        states[table] = state.model_copy(update={"reshaping": None, "has_view": False, "is_view_stale": False})
    return states


def _refuse_occupied(target: Target, warehouse: Warehouse, manifest: Manifest, states: dict[str, LoadState]) -> None:
    name, stored, present = target.connections.warehouse_name, warehouse.tables(), Ledger(warehouse).states()
    for table, state in states.items():
        for foreign in foreign_names(stored, table, state.kind, present.get(table) or TableState()):
            raise MeshmartError(
                f"The warehouse {name} has a table or view {foreign} that meshmart did not make, and the backup needs "
                "that name. Nothing was restored. Rename it, or restore into a new database."
            )
    filled = [
        table
        for table in stored.intersection(manifest.tables) - {"meta_run_log", "meta_table"}
        if warehouse.rows(sql("SELECT 1 FROM {table} LIMIT 1", table=table))
    ]
    for table in filled or stored_columns(present):
        raise MeshmartError(
            f"The warehouse {name} is not empty: it holds {table}. "
            "Restore into a new database, so that no history is overwritten."
        )


def restore(target: Target, folder: Path, on_table: Callable[[str], None] = lambda table: None) -> Manifest:
    """All rows go in in one transaction, so that a restore which was cut short can simply be run again."""
    manifest = _read_manifest(folder)
    with target.writing() as warehouse:
        ledger, states = Ledger(warehouse), _saved_states(warehouse, folder, manifest)
        _refuse_occupied(target, warehouse, manifest, states)
        with warehouse.transaction():
            for table, state in states.items():
                ledger.save_state(table, TableState(kind=state.kind))
        for table, state in states.items():
            shape = replace(stored_shape(state), indexes=manifest.tables[table].indexes)
            warehouse.replace_table(table, shape, no_rows(shape.columns))
            create_view(warehouse, table, state)
        with warehouse.transaction():
            for table, saved in manifest.tables.items():
                on_table(table)
                if table != "meta_table":
                    rows, columns = warehouse.stage.file(folder / f"{table}.parquet"), saved.columns
                    if table in META:
                        rows, columns = migrated(table, manifest.format_version, columns, rows), META[table].columns
                    warehouse.append(table, rows, columns, saved.key)
            for table, state in states.items():
                ledger.save_state(table, state.model_copy(update={"commented": ""}))
            drop_unusable_days(warehouse)
    return manifest
