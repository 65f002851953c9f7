"""Times MESHJOIN and DuckDB's hash join. Each function is meant for a fresh process, whose peak memory is its own."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from benchmarks.parts.meshjoin.data import Data, Digest
from meshmart import meshjoin as library
from meshmart.meshjoin import Master, MeshJoin

JOIN = "SELECT s.*, m.price, m.name FROM stream s LEFT JOIN master m ON m.id = s.product_id"
SPARSE_BATCHES = 7


@dataclass(frozen=True)
class Run:
    prepare_seconds: float
    join_seconds: float
    digest: Digest
    grown_bytes: int = 0
    accounted_bytes: int = 0
    processor_seconds: float = 0

    @property
    def seconds(self) -> float:
        return self.prepare_seconds + self.join_seconds

    @property
    def rows_per_second(self) -> float:
        return self.digest.rows / self.join_seconds


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")  # it would print into the tables
    return database


def resident_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def origin() -> Path:
    return Path(library.__file__)


def meshjoin(data: Data, percent: float, skew: float, in_place: bool) -> Run:
    idle, before = resident_bytes("VmRSS"), time.process_time()
    with _prepared(data, percent, in_place) as mesh:
        seconds = _seconds_to_drain(lambda: mesh.join(data.stream(skew)))
        grown, spent = resident_bytes("VmHWM") - idle, time.process_time() - before
        digest = Digest.of(mesh.join(data.stream(skew)))
        return Run(mesh.stats.prepare_seconds, seconds, digest, grown, mesh.stats.peak_bytes, spent)


def hash_join(data: Data, skew: float, loads: bool) -> Run:
    """From tables loaded beforehand, or straight from the Arrow files."""
    idle = resident_bytes("VmRSS")
    with connect() as database:

        def joined() -> pa.RecordBatchReader:
            if not loads:
                database.register("master", data.master())
                database.register("stream", data.stream(skew))
            return database.sql(JOIN).to_arrow_reader(100_000)

        started, before = time.perf_counter(), time.process_time()
        if loads:
            database.from_arrow(data.master()).create("master")
            database.from_arrow(data.stream(skew)).create("stream")
        prepare_seconds = time.perf_counter() - started
        seconds = _seconds_to_drain(joined)
        grown, spent = resident_bytes("VmHWM") - idle, time.process_time() - before
        return Run(prepare_seconds, seconds, Digest.of(joined()), grown, processor_seconds=spent)


def expected(data: Data, heads: Iterable[tuple[float, int]]) -> dict[tuple[float, int], Digest]:
    """DuckDB's answer for each skew and number of leading stream rows."""
    digests = {}
    with connect() as database:
        database.from_arrow(data.master()).create("master")
        for skew, rows in heads:
            database.register("stream", data.stream(skew, rows).read_all())
            digests[skew, rows] = Digest.of(database.sql(JOIN).to_arrow_reader(100_000))
    return digests


def sweep(data: Data, percent: float, skews: Sequence[float], rows: int) -> list[Run]:
    """One copy of the master serves all skews. The join has one thread, so the time for checking can be left out."""
    idle = resident_bytes("VmRSS")
    runs = []
    with _prepared(data, percent, in_place=False) as mesh:
        for skew in skews:
            digest, seconds, resumed = Digest(), 0.0, time.perf_counter()
            for batch in mesh.join(data.stream(skew, rows)):
                seconds += time.perf_counter() - resumed
                digest = digest.plus(batch)
                resumed = time.perf_counter()
            seconds += time.perf_counter() - resumed
            grown = resident_bytes("VmHWM") - idle
            runs.append(Run(mesh.stats.prepare_seconds, seconds, digest, grown, mesh.stats.peak_bytes))
    return runs


def sparse(data: Data, percent: float, skew: float, sizes: Sequence[int]) -> dict[int, list[Run]]:
    """For each batch size, the median time to answer one batch: skipping in the file, in a copy, and not at all."""
    with _prepared(data, percent, in_place=True) as file, _prepared(data, percent, in_place=False) as copy:
        ways = (file, True), (copy, True), (copy, False)
        return {size: [_latency(mesh, data, skew, size, skips) for mesh, skips in ways] for size in sizes}


def _latency(mesh: MeshJoin, data: Data, skew: float, size: int, skips: bool) -> Run:
    mesh.skips_partitions = skips
    seconds, joined = [], []
    for batch in data.stream(skew, SPARSE_BATCHES * size).read_all().combine_chunks().to_batches(size):
        started = time.perf_counter()
        joined += mesh.join([batch])
        seconds.append(time.perf_counter() - started)
    return Run(mesh.stats.prepare_seconds, statistics.median(seconds), Digest.of(joined))


def _prepared(data: Data, percent: float, in_place: bool) -> MeshJoin:
    # Release 0.2.1 runs this too, and has no ArrowFile to import.
    rows = library.ArrowFile(data.folder / "master") if in_place else data.master()
    master = Master("product", rows, ["id"], ["product_id"], {"price": "price", "name": "name"})
    return MeshJoin([master], budget=data.budget(percent), folder=data.folder)


def _seconds_to_drain(join: Callable[[], Iterable[pa.RecordBatch]]) -> float:
    started = time.perf_counter()
    for _ in join():
        pass
    return time.perf_counter() - started
