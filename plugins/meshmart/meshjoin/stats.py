"""What a join did, and how much memory it held."""

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass
class Stats:
    """Totals over every call of `join`."""

    rows_in: int = 0
    unmatched: int = 0  # rows that missed at least one master
    partitions_read: int = 0
    partitions_skipped: int = 0
    held_whole: list[str] = field(default_factory=list)
    prepare_seconds: float = 0.0
    peak_bytes: int = 0


class Ledger:
    """Adds up the bytes that the parts of a join hold, and records the peak."""

    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._held: dict[Hashable, int] = {}
        self._total = 0

    def hold(self, holder: Hashable, size: int) -> None:
        """Replace what `holder` held before."""
        self._total += size - self._held.get(holder, 0)
        self._held[holder] = size
        self._stats.peak_bytes = max(self._stats.peak_bytes, self._total)

    def release(self, *holders: Hashable) -> None:
        self._total -= sum(self._held.pop(holder, 0) for holder in holders)
