"""MESHJOIN beside DuckDB's hash join, on the same rows in one run.

The master has 120-byte rows in no key order; the stream has 20-byte rows with Zipf-distributed keys.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from meshmart.meshjoin import Master, MeshJoin

MASTER_ROW_BYTES = 120
MB = 1 << 20


@dataclass(frozen=True)
class Run:
    prepare_seconds: float
    join_seconds: float
    checksum: tuple[int, ...]
    grown_bytes: int
    note: str = ""


def generate(folder: Path, master_rows: int, stream_rows: int, skew: float) -> None:
    chance = np.random.default_rng(0)

    def master() -> Iterator[pa.RecordBatch]:
        for ids in np.array_split(chance.permutation(master_rows), master_rows // 2000 + 1):
            letters = chance.integers(ord("a"), ord("z") + 1, (len(ids), 100), np.uint8)
            names = pa.array(letters.view("S100").ravel()).cast(pa.string())
            yield pa.record_batch({"id": ids, "price": ids % 9973, "name": names})

    def stream() -> Iterator[pa.RecordBatch]:
        weights = np.arange(1, master_rows + 1) ** -skew
        keys = chance.choice(chance.permutation(master_rows), stream_rows, p=weights / weights.sum())
        for lines in np.array_split(np.arange(stream_rows), stream_rows // 10_000 + 1):
            quantity = chance.integers(1, 10, len(lines), np.int32)
            yield pa.record_batch({"line": lines, "product_id": keys[lines], "quantity": quantity})

    for name, batches in (("master", master()), ("stream", stream())):
        first = next(batches)
        with pa.ipc.new_stream(str(folder / name), first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)


def read(path: Path) -> pa.RecordBatchReader:
    return pa.ipc.open_stream(pa.OSFile(str(path)))


def checksum(batches: Iterable[pa.RecordBatch]) -> tuple[int, ...]:
    """Row count, a sum that ties each line to its price, and the bytes of the names."""
    rows = total = letters = 0
    for batch in batches:
        rows += batch.num_rows
        total += int(np.dot(np.from_dlpack(batch["line"]), np.from_dlpack(batch["price"])))
        offsets = np.frombuffer(batch["name"].buffers()[1], np.int32)[batch["name"].offset :]
        letters += int(offsets[batch.num_rows] - offsets[0])
    return rows, total, letters


def resident_bytes(field: str) -> int:
    """Linux only; elsewhere memory is reported as 0."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def run_meshjoin(folder: Path, budget: int, sparse_rows: int) -> Run:
    idle = resident_bytes("VmRSS")
    master = Master("product", read(folder / "master"), ["id"], ["product_id"], {"price": "price", "name": "name"})
    with MeshJoin([master], budget=budget, folder=folder) as mesh:
        started = time.perf_counter()
        result = checksum(mesh.join(read(folder / "stream")))
        seconds = time.perf_counter() - started
        grown = resident_bytes("VmHWM") - idle
        note = f"accounted peak {mesh.stats.peak_bytes / MB:.1f} MB, {mesh.stats.partitions_read:,} partitions read"
        if not mesh.stats.held_whole:
            skipping, plain = (sparse_latency(mesh, folder, sparse_rows, skips) for skips in (True, False))
            note += (
                f"\n  a batch of {sparse_rows} rows: {skipping * 1000:.1f} ms,"
                f" {skipping / plain:.2f} x the plain cyclic scan's {plain * 1000:.1f} ms"
            )
        return Run(mesh.stats.prepare_seconds, seconds, result, grown, note)


def sparse_latency(mesh: MeshJoin, folder: Path, rows: int, skips: bool) -> float:
    mesh.skips_partitions = skips
    stream = read(folder / "stream").read_next_batch()
    seconds = []
    for start in range(0, min(9 * rows, stream.num_rows), rows):
        started = time.perf_counter()
        checksum(mesh.join([stream.slice(start, rows)]))
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def run_duckdb(folder: Path) -> Run:
    idle = resident_bytes("VmRSS")
    with duckdb.connect(config={"preserve_insertion_order": False}) as database:
        started = time.perf_counter()
        for name in ("master", "stream"):
            database.from_arrow(read(folder / name)).create(name)
        loaded = time.perf_counter()
        joined = database.sql("SELECT s.*, m.price, m.name FROM stream s LEFT JOIN master m ON m.id = s.product_id")
        result = checksum(joined.to_arrow_reader(100_000))
        return Run(loaded - started, time.perf_counter() - loaded, result, resident_bytes("VmHWM") - idle)


def describe(name: str, run: Run) -> str:
    return (
        f"{name}: prepare {run.prepare_seconds:.2f} s, join {run.join_seconds:.2f} s"
        f" ({run.checksum[0] / run.join_seconds:,.0f} rows/s), process grew by {run.grown_bytes / MB:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--master-rows", type=int, default=3_500_000)
    parser.add_argument("--stream-rows", type=int, default=4_000_000)
    parser.add_argument("--budget", type=float, nargs="+", default=[10], help="percent of the master's size")
    parser.add_argument("--skew", type=float, nargs="+", default=[0.5], help="Zipf exponent")
    parser.add_argument("--sparse-rows", type=int, default=50, help="rows in a batch of the sparse stream")
    options = parser.parse_args()
    print(f"{options.master_rows:,} master rows, {options.stream_rows:,} stream rows, {os.cpu_count()} cores")

    # A fresh process for each run, so that its peak memory is its own.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for skew in options.skew:
            pool.submit(generate, folder, options.master_rows, options.stream_rows, skew).result()
            peer = pool.submit(run_duckdb, folder).result()
            print(f"\nZipf {skew}\n{describe('DuckDB, no memory limit', peer)}")
            for percent in options.budget:
                budget = int(options.master_rows * MASTER_ROW_BYTES * percent / 100)
                ours = pool.submit(run_meshjoin, folder, budget, options.sparse_rows).result()
                if ours.checksum != peer.checksum:
                    raise SystemExit(f"The joins disagree: {ours.checksum} against DuckDB's {peer.checksum}")
                overall = (peer.prepare_seconds + peer.join_seconds) / (ours.prepare_seconds + ours.join_seconds)
                print(describe(f"MESHJOIN, budget {percent}% = {budget / MB:.1f} MB", ours))
                print(f"  {peer.join_seconds / ours.join_seconds:.2f} x DuckDB's speed; {overall:.2f} x with preparing")
                print(f"  {ours.note}", flush=True)


if __name__ == "__main__":
    main()
