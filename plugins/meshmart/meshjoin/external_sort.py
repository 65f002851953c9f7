"""Sorts a master's rows in bounded memory: sorted runs on disk, then merges."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

import pyarrow as pa

from meshmart.meshjoin.arrays import POOL, take
from meshmart.meshjoin.batching import Size, cut, gather, rebatch
from meshmart.meshjoin.budget import MIN_BATCH_ROWS, SORT_ROW_BYTES
from meshmart.meshjoin.order import Places
from meshmart.meshjoin.stats import Ledger

MIN_FAN_IN = 4
MAX_FAN_IN = 64
BYTES_PER_MERGED_RUN = 128 << 10
SLICE_BYTES = 1 << 20


class ExternalSort:
    def __init__(self, schema: pa.Schema, folder: Path, memory: int, ledger: Ledger) -> None:
        self._schema = schema
        self._ledger = ledger
        self._paths = (folder / f"run-{number}.arrows" for number in count())
        self._fan_in = min(max(memory // BYTES_PER_MERGED_RUN, MIN_FAN_IN), MAX_FAN_IN)
        self._run = Size(memory, MIN_BATCH_ROWS * MIN_FAN_IN, copies=2, row_overhead=SORT_ROW_BYTES)
        # A merge holds up to two blocks of each run: as read, as gathered and as sorted.
        self._block = Size(memory // (2 * self._fan_in), MIN_BATCH_ROWS, copies=3, row_overhead=SORT_ROW_BYTES)

    def sort(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        runs: deque[Path] = deque()
        has_ended = False

        def watched() -> Iterator[pa.RecordBatch]:
            nonlocal has_ended
            yield from batches
            has_ended = True

        for rows in rebatch(watched(), self._run):
            self._ledger.hold(self, self._run.cost(rows))
            if has_ended and not runs:
                yield from _sorted(rows)  # one run is all there is
            else:
                runs.append(self._write(_sorted(rows)))
            del rows  # or it would live on while the next run is gathered
        while len(runs) > self._fan_in:
            merged = min(self._fan_in, len(runs) - self._fan_in + 1)
            runs.append(self._write(self._merge([runs.popleft() for _ in range(merged)])))
        yield from self._merge(runs)
        self._ledger.release(self)

    def _write(self, batches: Iterable[pa.RecordBatch]) -> Path:
        path = next(self._paths)
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, self._schema) as writer:
            for batch in batches:
                for block in cut(batch, self._block):
                    writer.write_batch(block)
        return path

    def _merge(self, paths: Iterable[Path]) -> Iterator[pa.RecordBatch]:
        runs = [_Run(path) for path in paths]
        while runs := [run for run in runs if run.refill()]:
            read = sum(run.nbytes for run in runs)
            # No row still on disk comes before the end of what its run has in memory.
            bound = min(run.last_place() for run in runs)
            rows = gather([piece for run in runs for piece in run.pop_through(bound)])
            self._ledger.hold(self, read + self._run.cost(rows))
            yield from _sorted(rows)
            del rows


class _Run:
    """The next two blocks of a sorted run. With only one, a round of the merge would often move just a few rows."""

    def __init__(self, path: Path) -> None:
        self._unread = _read_once(path)
        self.blocks: deque[tuple[pa.RecordBatch, Places]] = deque()
        self._used = 0

    @property
    def nbytes(self) -> int:
        return sum(block.get_total_buffer_size() for block, _ in self.blocks)

    def refill(self) -> bool:
        while len(self.blocks) < 2 and (block := next(self._unread, None)) is not None:
            self.blocks.append((block, Places.of(block)))
        return bool(self.blocks)

    def last_place(self) -> tuple[int, int]:
        return self.blocks[-1][1].at(-1)

    def pop_through(self, bound: tuple[int, int]) -> Iterator[pa.RecordBatch]:
        while self.blocks:
            block, places = self.blocks[0]
            end = places.count_through(bound)
            if end > self._used:
                yield block.slice(self._used, end - self._used)
                self._used = end
            if end < block.num_rows:
                return
            self.blocks.popleft()
            self._used = 0


def _read_once(path: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(path), memory_pool=POOL) as file:
        yield from pa.ipc.open_stream(file, memory_pool=POOL)
    path.unlink()


def _sorted(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """In slices: each is written while it is still in the processor's cache, and the next one reuses its pages."""
    order = Places.of(rows).sorting()
    step = max(len(order) * SLICE_BYTES // max(rows.nbytes, 1), 1)
    for start in range(0, len(order), step):
        yield take(rows, order[start : start + step])
