"""Opens a Spark warehouse. Its lock and its transactions are those of the database that holds its state."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa

from meshmart.connections.datasets import DatasetName, dataset_under
from meshmart.connections.locations import STATE_FOLDER
from meshmart.connections.urls import safe_name
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.core.statements import sql
from meshmart.engines.base import Engine, EngineOptions, Warehouse
from meshmart.engines.local_stage import LocalStage
from meshmart.engines.registry import engine_for
from meshmart.engines.spark import layout
from meshmart.engines.spark.address import Address
from meshmart.engines.spark.cluster import Cluster, failures_of_spark
from meshmart.engines.spark.files import Files
from meshmart.engines.spark.rows import Rows, spark_schema
from meshmart.engines.spark.stage import SCRATCH, SparkStage
from meshmart.engines.spark.warehouse import SparkWarehouse
from meshmart.sources.base import Extraction, Piece

_MARKER = "_meshmart"


class SparkEngine(Engine):
    splits_reads = True

    def __init__(self, url: str, options: EngineOptions) -> None:
        super().__init__(url, options)
        address = Address.parse(url, options.root / STATE_FOLDER)
        state = options.state or address.embedded_state
        if state.startswith(("spark://", "sc://")):
            raise MeshmartError("MESHMART_STATE names a DuckDB file or a MySQL database, since Spark has no lock.")
        open_state = partial(engine_for, state, EngineOptions(options.stage_memory))
        self.address, self.state, self.files = address, open_state(), Files(address.folder, address.settings)
        self.cluster = Cluster(address, partial(open_state().lock, "driver"))
        # Whoever has the lock may be waiting for the cluster.
        self.state.before_long_wait = self.cluster.release
        self._gathered: dict[Path, Rows] = {}
        self._is_paired = self._is_migrated = False

    @property
    def file(self) -> Path | None:
        return self.state.file

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        is_outermost, name = not self._kept, safe_name(self.url)
        with failures_of_spark(name), super().kept_open(), self.state.kept_open():
            try:
                # A failure's text is in the JVM, and has to be fetched before that ends.
                with failures_of_spark(name):
                    yield
            finally:
                if is_outermost:
                    while self._gathered:
                        self.files.delete(str(self._gathered.popitem()[1].path))
                    self.cluster.release()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self.kept_open(), self.state.lock(name):
            yield

    @contextmanager
    def _opened(self, opened: AbstractContextManager[Warehouse], may_set_up: bool) -> Iterator[SparkWarehouse]:
        with self.kept_open(), opened as state:
            if not self._is_paired:
                self._pair(state, may_set_up)
            assert isinstance(state.stage, LocalStage)
            stage = SparkStage(self.cluster, self.files, state.stage, self._gathered)
            try:
                yield SparkWarehouse(state, stage)
            finally:
                stage.close()

    def dataset(self, table: str) -> DatasetName:
        """By its folder, as OpenLineage's own listener for Spark names a table."""
        return dataset_under(self.address.folder, table)

    @contextmanager
    def writing(self) -> Iterator[SparkWarehouse]:
        with self._opened(self.state.writing(), may_set_up=True) as warehouse:
            warehouse.attend()
            if not self._is_migrated:
                warehouse.migrate()
                self._is_migrated = True
            yield warehouse

    def reading(self) -> AbstractContextManager[Warehouse]:
        """Only asking for the warehouse's lock makes another driver give up the cluster."""
        return self._opened(self.state.reading() if self.address.is_connect else self.state.writing(), may_set_up=False)

    def snapshot(self) -> AbstractContextManager[Warehouse]:
        """Of the state, which says what files make up each table. Replaced ones stay for `layout.GRACE`."""
        return self._opened(self.state.snapshot(), may_set_up=False)

    @contextmanager
    def answering(self) -> Iterator[None]:
        with failures_of_spark(safe_name(self.url)), self.state.answering():
            yield

    def identity_in(self, state: Warehouse) -> str | None:
        """With another state than its own, a warehouse's files would be taken for a crash's leftovers and deleted."""
        tables, marked, name = state.tables(), self.files.read_text(_MARKER), safe_name(self.state.url)
        if layout.TABLE not in tables and "meta_format" in tables:
            raise MeshmartError(f"{name} is a warehouse of its own. Set MESHMART_STATE to an empty database.")
        ours = sql("SELECT layout FROM {all} WHERE table_name = ''", all=layout.TABLE)
        identity = state.value(ours) if layout.TABLE in tables else None
        if marked and marked != identity:
            raise MeshmartError(
                f"The tables in {self.files.folder} do not belong to the state {name}. Set MESHMART_STATE to the "
                "database that they were loaded with, or give another folder in the warehouse's URL."
            )
        if not marked and "meta_format" in tables:
            raise MeshmartError(f"The state {name} is that of tables which are not in {self.files.folder}.")
        return identity

    def _pair(self, state: Warehouse, may_set_up: bool) -> None:
        identity = self.identity_in(state)
        if not self.files.read_text(_MARKER):
            if not may_set_up:
                raise MeshmartError(f"The warehouse {safe_name(self.url)} is empty. Load it: meshmart run")
            state.create_table(layout.TABLE, layout.SHAPE)
            if not identity:
                row = ["", identity := uuid.uuid4().hex, None]
                state.execute(sql("INSERT INTO {all} VALUES ({row:value})", all=layout.TABLE, row=row))
            self.files.write_text(_MARKER, identity)
        self._is_paired = True

    def gather(self, path: Path, extraction: Extraction) -> tuple[int, bool]:
        """Executors read the pieces, each in a snapshot of its own. The rows stay for as long as it is kept open."""
        self._gathered.pop(path, None)
        if not (pieces := extraction.split()):
            return super().gather(path, extraction)
        # The cluster is asked for under the lock, and the source is read without it.
        with self.writing() as warehouse:
            stage, spark = warehouse.stage, self.cluster.spark
        read = self.cluster.api("observation").Observation()
        frame = (
            spark.range(len(pieces), numPartitions=len(pieces))
            .mapInArrow(partial(_read, pieces), spark_schema(extraction.schema))
            .selectExpr("monotonically_increasing_id() AS _row", "*")
            .observe(read, self.cluster.api("functions").expr("COUNT(*) AS n"))
        )
        planned = Rows(len(pieces), lambda: frame, is_counted=False)
        self._gathered[path] = rows = stage.written(planned, f"{SCRATCH}/{uuid.uuid4().hex}")
        # Spark does not notice if a file is deleted before its job ends, and its rows would pass for deleted ones.
        if rows.size != read.get["n"]:
            raise UnreachableError(
                f"The executors read {read.get['n']:,} rows, and {self.files.uri(SCRATCH)} has {rows.size:,} of them. "
                "Nothing was landed. Run again, and check that every executor sees that folder."
            )
        return rows.size, True

    def scrub(self, tables: Sequence[str]) -> None:
        with self.writing() as warehouse:
            for table in tables:
                warehouse.settle(table, timedelta())
            self.files.delete(SCRATCH)
        self.state.scrub(tables)


def _read(pieces: Sequence[Piece], numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in numbers:
        for number in batch["id"].to_pylist():
            yield from pieces[number]()
