"""A master's local copy: Arrow partitions in hash order, and a directory of where each begins."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from meshmart.meshjoin.arrays import POOL, is_valid, take, to_arrow, widest_row
from meshmart.meshjoin.arrow_file import mapped
from meshmart.meshjoin.batching import Size, gather, rebatch
from meshmart.meshjoin.budget import MIN_BATCH_ROWS, SCRATCH_ROW_BYTES, Budget
from meshmart.meshjoin.external_sort import ExternalSort
from meshmart.meshjoin.keys import hash_keys, same_keys
from meshmart.meshjoin.master import Master
from meshmart.meshjoin.order import EARLIEST, HASH, INDEX_ROW_BYTES, START, Places
from meshmart.meshjoin.stats import Ledger


class Partition(NamedTuple):
    rows: pa.RecordBatch
    places: Places


class MasterCopy:
    """No two keys in a copy share a hash, so a stream row has exactly one candidate, in exactly one partition."""

    def __init__(self, master: Master, folder: Path, budget: Budget, ledger: Ledger) -> None:
        self.master = master
        self._folder, self._budget, self._ledger = folder, budget, ledger
        # Columns are stored under their numbers, so that none can clash with the hash or the start.
        needed = dict.fromkeys([*master.key, *master.take.values()])
        self._stored_as = {column: str(number) for number, column in enumerate(needed)}
        self.key = [self._stored_as[column] for column in master.key]
        self.taken = [self._stored_as[column] for column in master.take.values()]
        if master.valid_from is not None:
            self._sources = [*needed, master.valid_from]
            names = [*self._stored_as.values(), START]
        else:
            self._sources, names = list(needed), list(self._stored_as.values())
        kinds = [master.rows.schema.field(column).type for column in self._sources]
        self.schema = pa.schema([*zip(names, kinds, strict=True), (HASH, pa.uint64())])

        folder.mkdir()
        self.seed = 0
        collided = self._write(self._usable_rows())
        while collided:
            # The sort consumes the old copy before the first partition of the new one is written.
            old = _read_all(self._path, self._offsets, self.schema)
            self.seed += 1
            collided = self._write(rows.drop_columns(HASH) for rows in old)
        self._file = pa.OSFile(str(self._path), memory_pool=POOL)

    @property
    def partitions(self) -> int:
        return len(self._offsets) - 1

    @property
    def nbytes(self) -> int:
        return self._offsets[-1]

    @property
    def directory_bytes(self) -> int:
        return 8 * (len(self._offsets) + len(self._first_hashes) + len(self._first_times))

    @property
    def whole_bytes(self) -> int:
        return self.nbytes + INDEX_ROW_BYTES * self.rows

    @property
    def directory(self) -> Places:
        """Where each partition begins."""
        times = np.frombuffer(self._first_times, np.int64) if self._first_times else None
        return Places(np.frombuffer(self._first_hashes, np.uint64), times)

    def partition_bytes(self, partition: int) -> int:
        return self._offsets[partition + 1] - self._offsets[partition]

    def read(self, number: int) -> Partition:
        self._file.seek(self._offsets[number])
        return self._parse(self._file.read_buffer(self.partition_bytes(number)))

    def map(self, number: int) -> Partition:
        """Like `read`, but only the pages that are then used are fetched. They are let go with the partition."""
        return self._parse(mapped(self._path, self._offsets[number], self._offsets[number + 1]))

    def read_whole(self) -> Partition:
        if not self.partitions:
            rows = pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in self.schema], schema=self.schema)
        else:
            rows = gather([self.read(number).rows for number in range(self.partitions)])
        return Partition(rows, Places.of(rows).indexed())

    def close(self) -> None:
        self._file.close()

    def _parse(self, stored: pa.Buffer) -> Partition:
        rows = pa.ipc.read_record_batch(stored, self.schema)
        return Partition(rows, Places.of(rows))

    @property
    def _path(self) -> Path:
        return self._folder / f"copy-{self.seed}.arrows"

    def _usable_rows(self) -> Iterator[pa.RecordBatch]:
        """The needed columns of the rows that can match: those with no NULL in the key."""
        size = Size(self._budget.partition_bytes, MIN_BATCH_ROWS, row_overhead=SCRATCH_ROW_BYTES)
        # The reader's batches may be of any size, and filtering and hashing take memory in proportion.
        for rows in rebatch((batch.select(self._sources) for batch in self.master.rows), size):
            keys = [rows.column(int(name)) for name in self.key]
            if any(key.null_count for key in keys):
                rows = take(rows, np.flatnonzero(np.logical_and.reduce([is_valid(key) for key in keys])))
            if self.master.valid_from is not None and rows.columns[-1].null_count:
                raise self.master.mistake(f"a version has no {self.master.valid_from}")
            if rows.num_rows:
                yield rows

    def _hashed(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        hashes = hash_keys([rows.column(int(name)) for name in self.key], self.seed)
        return pa.RecordBatch.from_arrays([*rows.columns, to_arrow(hashes)], schema=self.schema)

    def _write(self, batches: Iterable[pa.RecordBatch]) -> bool:
        """Write the copy, and say whether two keys in it share a hash."""
        self.rows = self.widest_row = 0
        self._offsets, self._first_hashes, self._first_times = array("q", [0]), array("Q"), array("q")
        sort = ExternalSort(self.schema, self._folder, self._budget.sort_bytes, self._ledger)
        collided = False
        last_row = None
        with self._path.open("wb") as file:
            for rows in rebatch(sort.sort(map(self._hashed, batches)), self._budget.partition()):
                first_hash, first_time = Places.of(rows).at(0)
                continues_key = last_row is not None and Places.of(last_row).at(0)[0] == first_hash
                if continues_key:
                    collided |= self._check_neighbours(gather([last_row, rows.slice(0, 1)]))
                collided |= self._check_neighbours(rows)
                self._first_hashes.append(first_hash)
                if self.master.valid_from is not None:
                    # A row from before a key's first version must still be sent to that version's partition.
                    self._first_times.append(first_time if continues_key else EARLIEST)
                self._offsets.append(self._offsets[-1] + file.write(rows.serialize(POOL)))
                self.rows += rows.num_rows
                self.widest_row = max(self.widest_row, widest_row(rows))
                last_row = take(rows, np.array([rows.num_rows - 1]))
                self._ledger.hold(self, self.directory_bytes + 2 * self.partition_bytes(self.partitions - 1))
        self._ledger.hold(self, self.directory_bytes)
        return collided

    def _check_neighbours(self, rows: pa.RecordBatch) -> bool:
        """Refuse duplicates among sorted rows, and say whether two different keys share a hash."""
        places = Places.of(rows)
        pairs = np.flatnonzero(places.hashes[1:] == places.hashes[:-1])
        if not len(pairs):
            return False
        keys = rows.select(self.key)
        same = same_keys(take(keys, pairs).columns, take(keys, pairs + 1).columns)
        duplicated = same if places.times is None else same & (places.times[pairs] == places.times[pairs + 1])
        if duplicated.any():
            row = int(pairs[duplicated.argmax()])
            values = zip(self.master.key, keys.columns, strict=True)
            key = ", ".join(f"{name} = {column[row].as_py()!r}" for name, column in values)
            detail = "" if places.times is None else f" with the same {self.master.valid_from}"
            raise self.master.mistake(f"duplicate key {key}{detail}")
        return not same.all()


def _read_all(path: Path, offsets: "array[int]", schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(path)) as file:
        for end in offsets[1:]:
            yield pa.ipc.read_record_batch(file.read_buffer(end - file.tell()), schema)
    path.unlink()
