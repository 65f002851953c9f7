"""How the memory budget is divided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from meshmart.meshjoin.batching import Size

# Below these floors the time goes to Python's cost for each call, so they win over the budget.
MIN_BATCH_ROWS = 128
MIN_PARTITION_ROWS = 16
MIN_WAITING_BATCHES = 8

# Larger partitions and batches gain nothing, and take room from the waiting rows.
MAX_PARTITION_BYTES = 2 << 20
MAX_BATCH_BYTES = 8 << 20
ENOUGH_OUTPUT_ROWS = 2048
# An Arrow string array ends at 2 GiB.
MAX_ARRAY_BYTES = 1 << 30

# Set aside for what the process gains beside the rows: library code, Python objects and the allocators' spare pages.
PROCESS_BYTES = 11 << 20
# A budget this small cannot hold that as well, and trying would only slow the join.
SMALL_BUDGET_BYTES = 16 << 20

# Hashes, positions and masks that exist while a row is being routed or probed, or sorted.
SCRATCH_ROW_BYTES = 64
SORT_ROW_BYTES = 32
TICKET_BYTES = 8


@dataclass(frozen=True)
class Budget:
    total: int
    masters: int
    partition_rows: int | None = None
    batch_rows: int | None = None

    def __post_init__(self) -> None:
        given = {"budget": self.total, "partition_rows": self.partition_rows, "batch_rows": self.batch_rows}
        for name, value in given.items():
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")

    @property
    def usable(self) -> int:
        return max(self.total - PROCESS_BYTES, min(self.total, SMALL_BUDGET_BYTES))

    @property
    def partition_bytes(self) -> int:
        return min(self.usable // (5 * max(self.masters, 1)), MAX_PARTITION_BYTES)

    @property
    def batch_bytes(self) -> int:
        """A quarter of the budget is for batches in flight: one into and one out of each master, and the output."""
        return min(self.usable // (4 * self._batches_in_flight), MAX_BATCH_BYTES)

    @property
    def sort_bytes(self) -> int:
        """The sort feeds the partition being written, and leaves room for the directories as they grow."""
        return min((self.usable - 2 * self.partition_bytes) * 3 // 4, MAX_ARRAY_BYTES)

    @property
    def whole_bytes(self) -> int:
        """For all masters held whole. Loading one takes twice its size for a moment."""
        return min(self.usable // 2, MAX_ARRAY_BYTES)

    @property
    def min_waiting_rows(self) -> int:
        return MIN_WAITING_BATCHES * (self.batch_rows or MIN_BATCH_ROWS)

    def waiting_bytes(self, resident: int, scans: int) -> int:
        """Each scan's queue gets an equal share of whatever is left."""
        return (self.usable - resident - self._batches_in_flight * self.batch_bytes) // scans - self.partition_bytes

    def partition(self) -> Size:
        if self.partition_rows:
            return Size.exactly(self.partition_rows)
        return Size(self.partition_bytes, MIN_PARTITION_ROWS)

    def batch(self, row_overhead: int) -> Size:
        """A batch exists twice while it is gathered or reordered."""
        if self.batch_rows:
            return Size(0, self.batch_rows, copies=2, row_overhead=row_overhead)
        return Size(self.batch_bytes, MIN_BATCH_ROWS, copies=2, row_overhead=row_overhead)

    def window(self, capacity: int, row_bytes: int) -> Size:
        """Its rows exist twice while they are gathered. Their tickets come later, and take the room of the pieces.

        No row is narrower than `row_bytes`.
        """
        overhead = max(TICKET_BYTES - row_bytes, 0)
        return Size(min(capacity, MAX_ARRAY_BYTES), self.min_waiting_rows, copies=2, row_overhead=overhead)

    def output(self, added_bytes: Sequence[int]) -> Size:
        """It also takes the shares of the masters that are held whole, each of which adds so many bytes to a row."""
        if not added_bytes:
            return replace(self.batch(row_overhead=0), enough_rows=ENOUGH_OUTPUT_ROWS)
        size = self.batch(SCRATCH_ROW_BYTES + sum(added_bytes))
        return replace(size, limit=min(size.limit * (2 * len(added_bytes) + 1), 2 * MAX_BATCH_BYTES))

    @property
    def _batches_in_flight(self) -> int:
        return 2 * self.masters + 1
