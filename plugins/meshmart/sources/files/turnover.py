"""Compares the keys of each day's export with the next, to tell whole tables, changes and rolling windows apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.core.column_types import TEXT
from meshmart.sources.files import dates
from meshmart.sources.files.exports import Export
from meshmart.sources.files.source import FolderSource
from meshmart.sources.files.survey import Survey


@dataclass(frozen=True)
class Turnover:
    """From one export to the next."""

    later: Export
    before: int
    gone: int
    aged_out: dict[str, int]
    """By which date columns the rows that are gone are older than all that stay, with the days that the file spans."""
    are_lowest_gone: bool

    @property
    def share(self) -> float:
        return self.gone / self.before


def turnovers(source: FolderSource, survey: Survey, key: Sequence[str]) -> list[Turnover]:
    if len(survey.exports) < 2:
        return []
    days = [name for name, type in survey.types.items() if type.is_time]
    tables = ((one, rows) for one in survey.exports if (rows := _keys_and_days(source, survey, one, key, days)))
    return [_between(before, later, after, len(key), days) for (_, before), (later, after) in pairwise(tables)]


def days_spanned(source: FolderSource, survey: Survey, column: str) -> int:
    tables = (_keys_and_days(source, survey, export, [], [column]) for export in survey.exports[-5:])
    return median_high([_span(rows["day0"]) for rows in tables if rows] or [1])


def _keys_and_days(
    source: FolderSource, survey: Survey, export: Export, key: Sequence[str], days: Sequence[str]
) -> pa.Table | None:
    present = {column.name for column in source.layout(export, survey.file, survey.types).columns}
    if not present.issuperset([*key, *days]):
        return None
    columns = {name: survey.types.get(name, TEXT) for name in (*key, *days)}

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in source.read(export, survey.file, columns, survey.types):
            keys = {f"key{at}": batch[name] for at, name in enumerate(key)}
            yield pa.record_batch(keys | {f"day{at}": _days(batch[name]) for at, name in enumerate(days)})

    rows = pa.Table.from_batches(found) if (found := list(batches())) else None
    return rows.filter(pc.is_valid(rows["key0"])) if rows and key else rows


def _days(values: pa.Array) -> pa.Array:
    is_day = pc.and_not(
        pc.match_substring_regex(values, dates.CANONICAL), pc.match_substring_regex(values, r"^\d+-(00|\d+-00)")
    )
    return pc.if_else(is_day, pc.utf8_slice_codeunits(values, 0, 10), None)


def _span(days: pa.ChunkedArray) -> int:
    first, last = pc.min(days).as_py(), pc.max(days).as_py()
    return (date.fromisoformat(last) - date.fromisoformat(first)).days + 1 if first else 1


def _between(before: pa.Table, later: Export, after: pa.Table, key_size: int, days: Sequence[str]) -> Turnover:
    key = [f"key{at}" for at in range(key_size)]
    gone = before.join(after.select(key), key, join_type="left anti")
    aged_out = {}
    for at, name in enumerate(days if 0 < len(gone) < len(before) else ()):
        day = f"day{at}"
        last_gone, first_kept = pc.max(gone[day]).as_py(), pc.min(after[day]).as_py()
        # In a file of changes, the rows that come again have a later time of change.
        keep_their_day = before.join(after.select([*key, day]), [*key, day], join_type="left semi")
        if last_gone and first_kept and last_gone < first_kept and 2 * len(keep_their_day) > len(before) - len(gone):
            aged_out[name] = _span(after[day])
    are_lowest_gone = (
        len(gone) > 1 and pc.max(_sortable(gone["key0"])).as_py() < pc.min(_sortable(after["key0"])).as_py()
    )
    return Turnover(later, len(before), len(gone), aged_out, are_lowest_gone)


def _sortable(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lpad(keys, 20)
