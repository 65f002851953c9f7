"""Moves old rows of the run log, the check results and the profiles to Parquet, one file for each table and month.

A month's file is replaced by its union with the old rows, and only then are they deleted. So a crash leaves a row in
the warehouse or in both places, and the next run finds it in the file and does not add it again.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from meshmart.checks.profile import EARLIER_BATCHES
from meshmart.connections.storage import Place, storage_of
from meshmart.core.business_time import now
from meshmart.core.column_types import TIMESTAMP
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Sql, any_of, sql
from meshmart.engines import Warehouse
from meshmart.engines.local_stage import LocalStage, parquet
from meshmart.project.graph import Project
from meshmart.runtime.run import Run
from meshmart.state.schema import META


@dataclass(frozen=True)
class Log:
    table: str
    time: str
    entry: str
    """The column that orders a warehouse table's entries."""
    kept: int
    """How many entries of each warehouse table stay, however old."""

    @property
    def rows(self) -> Sql:
        """A log without a time of its own takes its batch's."""
        if self.time in META[self.table].columns:
            return sql("{table}", table=self.table)
        timed = "(SELECT l.*, {time:b} FROM {table} AS l JOIN meta_batch AS b ON b.batch_id = l.batch_id) AS timed"
        return sql(timed, time=self.time, table=self.table)


# A table's status is read from its last step and its last checks, and drift from its last profiles.
LOGS = (
    Log("meta_run_log", "started_at", "started_at", 1),
    Log("meta_check", "checked_at", "batch_id", 1),
    Log("meta_profile", "written_at", "batch_id", EARLIER_BATCHES),
)


def archive_logs(run: Run) -> Iterator[str]:
    folder = storage_of(run.project) / "archive"
    cutoff = now() - timedelta(days=run.project.settings.housekeeping.keep_log_days)
    try:
        # The warehouse's lock does not cover a second warehouse of the same project.
        with (folder / ".lock").locked():
            for log in LOGS:
                moved = _archive(run, log, cutoff, folder / log.table)
                yield f"{log.table}: {moved:,} rows from before {cutoff:%Y-%m-%d} moved to {folder / log.table}"
    except OSError as error:
        raise MeshmartError(f"Cannot write the archive {folder}: {error.strerror or error}. No row was lost.") from None


def _archive(run: Run, log: Log, cutoff: datetime, folder: Place) -> int:
    """Lets go of the warehouse between months."""
    with run.reading() as warehouse:
        old = sql("{time} < {cutoff} AND {spare}", time=log.time, cutoff=cutoff, spare=_not_kept(warehouse, log))
        query = "SELECT DISTINCT YEAR({time}), MONTH({time}) FROM {rows} WHERE {old}"
        months = sorted(warehouse.rows(sql(query, time=log.time, rows=log.rows, old=old)))
    shape, moved = META[log.table], 0
    columns, key = shape.columns | {log.time: TIMESTAMP}, {name: shape.columns[name] for name in shape.key}
    for year, month in months:
        of_month = sql(
            "SELECT {names} FROM {rows} WHERE {old} AND {time} >= {start} AND {time} < {end}",
            names=columns,
            rows=log.rows,
            old=old,
            time=log.time,
            start=datetime(year, month, 1),
            end=datetime(year + month // 12, month % 12 + 1, 1),
        )
        with run.writing() as warehouse:
            state = warehouse.state
            rows = state.pull(of_month, columns)
            assert isinstance(state.stage, LocalStage)
            _add_to(folder / f"{year}-{month:02}.parquet", state.stage, rows.rows)
            keys = state.stage.create(sql("SELECT DISTINCT {key} FROM {rows}", key=key, rows=rows))
            with state.transaction():
                state.remove(log.table, keys, key)
            moved += rows.count
    return moved


def _not_kept(warehouse: Warehouse, log: Log) -> Sql:
    oldest_kept = """
        SELECT table_name, MIN({entry}) FROM (
            SELECT table_name, {entry}, DENSE_RANK() OVER (PARTITION BY table_name ORDER BY {entry} DESC) AS place
            FROM {log}) AS ranked
        WHERE place <= {kept} GROUP BY table_name"""
    return any_of(
        sql("(table_name = {table:value} AND {entry} < {first})", table=table, entry=log.entry, first=first)
        for table, first in warehouse.rows(sql(oldest_kept, entry=log.entry, log=log.table, kept=log.kept))
    )


def _add_to(file: Place, stage: LocalStage, rows: Sql) -> None:
    """Whole rows are compared, since a warehouse that is loaded afresh numbers its batches from 1 again."""
    if file.is_file():
        before = file.copy_to(stage.folder / f"archived-{uuid4().hex}.parquet")
        try:
            pq.read_metadata(before)
        except pa.ArrowInvalid:
            raise MeshmartError(
                f"The archive {file} is damaged. Restore it or move it away. No row was lost."
            ) from None
        rows = sql("{rows} UNION BY NAME FROM {file}", rows=rows, file=parquet(before))
    with file.drafted() as draft:
        copy = "COPY (FROM ({rows}) ORDER BY ALL) TO {path:value} (FORMAT parquet, COMPRESSION zstd)"
        stage.execute(sql(copy, rows=rows, path=str(draft)))
        _flush(draft)
    for folder in file.local.parents[:3] if file.local else ():
        _flush(folder)


def relabel_archive(project: Project, names: Mapping[str, str | None]) -> None:
    """Gives the rows of renamed tables their new names, and deletes those of tables that have none."""
    folder = storage_of(project) / "archive"
    if not folder.children():
        return
    with (folder / ".lock").locked():
        files = (file for log in LOGS for file in (folder / log.table).children())
        for file in (file for file in files if file.name.endswith(".parquet")):
            try:
                with file.open() as opened:
                    rows = pq.read_table(opened)
            except pa.ArrowInvalid:
                raise MeshmartError(f"The archive {file} is damaged. Move it away, and run this again.") from None
            if names.keys() & {*(tables := rows["table_name"].to_pylist())}:
                labels = pa.array([names.get(table, table) for table in tables], pa.string())
                rows = rows.set_column(rows.schema.get_field_index("table_name"), "table_name", labels)
                with file.drafted() as draft:
                    pq.write_table(rows.filter(labels.is_valid()), draft, compression="zstd")
                    _flush(draft)


def _flush(path: Path) -> None:
    """The deletion that follows survives a power cut, so the file must too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
