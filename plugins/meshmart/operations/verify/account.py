"""Where the rows of a SELECT are, and where the rows of its table come from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import StrEnum

from meshmart.state.session import Outcome


class Entry(StrEnum):
    SELECTED = "selected"
    """All that the SELECT gives."""
    PUBLISHED = "published"
    """All that the table holds, but for archived facts."""
    ARCHIVED = "archived"
    QUARANTINED = "quarantined"
    UNCOMPUTED = "quarantined, not computed"
    PENDING = "pending"
    OUTDATED = "pending removal"
    COPIES = "exact copies"
    MISSING = "missing"
    UNEXPECTED = "unexpected"
    MISCALCULATED = "miscalculated"


DIFFERENCES = (Entry.MISSING, Entry.UNEXPECTED, Entry.MISCALCULATED)


@dataclass(frozen=True)
class Total:
    rows: int
    sums: Mapping[str, Decimal | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Account:
    table: str
    totals: Mapping[Entry, Total] = field(default_factory=dict)
    differences: int = 0
    """A key with a wrong value is both missing and unexpected, and counts once."""
    examples: Sequence[str] = ()
    """Some of their keys."""
    failure: str = ""

    @property
    def problem(self) -> str:
        """Empty if every row is accounted for."""
        if not self.differences:
            return self.failure
        found = ", ".join(f"{self.totals[entry].rows:,} {entry}" for entry in DIFFERENCES if entry in self.totals)
        return f"against its SELECT: {found}" + (f" (such as {', '.join(self.examples)})" if self.examples else "")

    def added_to(self, compared: Outcome) -> Outcome:
        """Takes the outcome of the build's own comparison, which mostly finds the same rows."""
        if not self.problem:
            return compared
        note = "; ".join(filter(None, [compared.note, self.problem]))
        return replace(compared, rows_out=max(compared.rows_out, self.differences, 1), note=note)

    def __str__(self) -> str:
        if self.failure:
            return f"{self.table}: {self.failure}"
        names = list(dict.fromkeys(name for total in self.totals.values() for name in total.sums))
        cells = [[self.table, "rows", *names]]
        for entry in filter(self.totals.__contains__, Entry):
            total = self.totals[entry]
            sums = ("" if (value := total.sums.get(name)) is None else f"{value:,f}" for name in names)
            cells.append([f"  {entry}", f"{total.rows:,}", *sums])
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = ("  ".join([label.ljust(first), *map(str.rjust, values, widths)]) for label, *values in cells)
        return "\n".join(map(str.rstrip, lines))
