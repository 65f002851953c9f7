"""Brings the published files up to date. A table with a date column has one for each month, and any other has one."""

from calendar import monthrange
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from meshmart.core.column_types import Columns
from meshmart.core.errors import DeclarationError, MeshmartError, quoting
from meshmart.core.fingerprints import fingerprint
from meshmart.core.statements import TRUE, Sql, among, sql
from meshmart.core.suggestions import suggestion
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.privacy import relations
from meshmart.project.steps import Step
from meshmart.runtime.parquet.folder import Manifest, ParquetFolder, Table, file_of
from meshmart.state.ledger import Ledger
from meshmart.state.tables import TableState
from meshmart.state.target import Target


@dataclass
class _Part:
    """A changed row has a newer batch than all before it, so the two numbers change whenever the rows do."""

    where: Sql
    rows: int = 0
    last_batch: int = 0


@quoting(is_allowed=False)
def publish_parquet(target: Target, keeps_replaced: bool = True) -> list[str]:
    """Returns the files that it wrote. Does nothing unless meshmart.yaml asks for it."""
    if not target.project.settings.parquet:
        return []
    folder, written = ParquetFolder(target.project), list[str]()
    try:
        # Taken before the rows are read, so that older rows cannot overtake newer ones.
        with target.engine.lock(folder.LOCK):
            before, stored = folder.manifest(), folder.stored()
            # The drafts take their places, which may be uploads, when the warehouse is free again.
            with ExitStack() as drafts, target.reading() as warehouse:

                def draft(file: str) -> Path:
                    written.append(file)
                    return drafts.enter_context((folder.place / file).drafted())

                after = _new_manifest(target, warehouse, before, folder)
                after.tables = dict(_Export(target.project, warehouse, before, stored, draft).tables())
            folder.switch(before, after, keeps_replaced and not _has_lost_columns(before, after))
    except OSError as error:
        raise MeshmartError(f"The tables are loaded, but were not published in {folder.place}: {error}") from None
    return written


def erase_parquet(target: Target) -> None:
    """Leaves no file with rows that the warehouse no longer has."""
    if target.project.settings.parquet:
        publish_parquet(target, keeps_replaced=False)
    elif (folder := ParquetFolder(target.project)).stored():
        folder.erase()


def _new_manifest(target: Target, warehouse: Warehouse, before: Manifest, folder: ParquetFolder) -> Manifest:
    first = warehouse.value(sql("SELECT written_at FROM meta_batch ORDER BY batch_id LIMIT 1"))
    name = target.connections.warehouse_name
    if before.tables and before.warehouse != name and before.first_loaded_at != first:
        raise MeshmartError(
            f"{folder.place} holds the tables of another warehouse, {before.warehouse}, and was left as it is. If that "
            f"is still in use, give {name} another `parquet` folder. If this one takes its place, delete {folder.list}."
        )
    return Manifest(warehouse=name, first_loaded_at=first)


def _has_lost_columns(before: Manifest, after: Manifest) -> bool:
    """One may have been marked personal."""
    kept = {(name, column) for name, table in after.tables.items() for column in table.columns}
    return any((name, column) not in kept for name, table in before.tables.items() for column in table.columns)


@dataclass
class _Export:
    project: Project
    warehouse: Warehouse
    before: Manifest
    stored: set[str]
    draft: Callable[[str], Path]

    def tables(self) -> Iterator[tuple[str, Table]]:
        states, present = Ledger(self.warehouse).states(), self.warehouse.tables()
        steps = {name: step for name, step in self.project.steps.items() if step.layer != "ods"}
        allowed = personal_allowed(self.project)
        for name in (name for name in steps if name in states and name in present):
            state, known = states[name], self.before.tables.get(name)
            hides = relations(self.project)[name].hides
            shown = [
                column
                for column in state.columns or (known.columns if known else ())
                if {name, f"{name}.{column}"} & allowed or not (hides(column) or column in (state.personal or ()))
            ]
            if shown and state.columns:
                yield name, self._table(steps[name], state, {column: state.columns[column] for column in shown})
            elif known and shown == list(known.columns) and self.stored.issuperset(known.files):
                # It is being swapped for a table of another shape.
                yield name, known
        for name, known in self.before.tables.items():
            if name in self.project.broken and self.stored.issuperset(known.files):
                yield name, known

    def _table(self, step: Step, state: TableState, columns: Columns) -> Table:
        by = step.date_column if step.date_column in columns else None
        shape = [list(columns.items()), by, state.last_rewrite]
        whole = fingerprint(shape, state.last_batch, self._written_at([state.last_batch]))
        known = self.before.tables.get(step.table)
        if known and known.fingerprint == whole and self.stored.issuperset(known.files):
            return known
        parts = self._months(step.table, by) if by else {}
        if not parts:
            count = self.warehouse.value(sql("SELECT COUNT(*) FROM {table}", table=step.table))
            parts = {"empty" if by else step.table: _Part(TRUE, count, state.last_batch)}
        written_at, files = self._written_at([part.last_batch for part in parts.values()]), []
        for name, part in sorted(parts.items()):
            content = fingerprint(shape, part.rows, part.last_batch, written_at.get(part.last_batch))
            files.append(file := file_of(step.table, name, content))
            if file not in self.stored:
                self._write(step.table, columns, part.where, self.draft(file))
        types = {name: str(type) for name, type in columns.items()}
        left_out = [name for name in state.columns if name not in columns]
        rows = sum(part.rows for part in parts.values())
        return Table(fingerprint=whole, columns=types, left_out=left_out, rows=rows, files=files)

    def _written_at(self, batches: list[int]) -> dict[int, datetime]:
        """A warehouse that is loaded afresh, or put back to an earlier day, uses its batches' numbers again."""
        return {one.batch_id: one.written_at for one in Ledger(self.warehouse).batches(among("batch_id", batches))}

    def _months(self, table: str, by: str) -> dict[str, _Part]:
        months: dict[str, _Part] = {}
        days = sql("SELECT {day}, COUNT(*), MAX(_batch) FROM {table} GROUP BY {day}", day=by, table=table)
        for day, rows, last_batch in self.warehouse.rows(days):
            part = months.setdefault(day.isoformat()[:7], _Part(_in_month_of(day, by)))
            part.rows, part.last_batch = part.rows + rows, max(part.last_batch, last_batch)
        return months

    def _write(self, table: str, columns: Columns, where: Sql, file: Path) -> None:
        query = sql("SELECT {names} FROM {table} WHERE {where}", names=columns, table=table, where=where)
        rows = self.warehouse.pull(query, columns)
        self.warehouse.stage.save(rows, file)
        self.warehouse.stage.drop(rows)


def _in_month_of(day: date, column: str) -> Sql:
    last = day.replace(day=monthrange(day.year, day.month)[1])
    return sql("{column} BETWEEN {first} AND {last}", column=column, first=day.replace(day=1), last=last)


def personal_allowed(project: Project) -> set[str]:
    """The tables, and the `table.column`s, whose personal values are asked for."""
    allowed = set(project.settings.parquet.personal if project.settings.parquet else ())
    steps = [name for name, step in project.steps.items() if step.layer != "ods"]
    for name in sorted(allowed):
        table, _, column = name.partition(".")
        if table in project.broken:
            continue
        if table not in steps:
            raise DeclarationError(
                f"meshmart.yaml: parquet.personal: {table} is no DW or DM table. {suggestion(table, steps)}"
            )
        if column and not relations(project)[table].hides(column):
            raise DeclarationError(f"meshmart.yaml: parquet.personal: {table} has no personal column {column}.")
    return allowed
