"""The digest of many rows: one SHA-256 of their text, which costs a server a third of a digest for each row.

The text is the rows in the order of their key. Each value is in UTF-8 as a read spells it, and is followed by END.
Rows have a comma between them. Neither END nor NULL occurs in UTF-8, so that no other rows have the same text.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meshmart.meshjoin.arrays import text_offsets
from meshmart.sources.database import Summary

END, NULL = b"\xff", b"\xfe"
_MARK = "sha256:"


def is_digest(checksum: str | None) -> bool:
    """Any other checksum is a sum over rows, to which more rows can be added."""
    return bool(checksum and checksum.startswith(_MARK))


def digest_from(hexadecimal: str) -> str:
    """Short enough for the state."""
    return f"{_MARK}{int(hexadecimal[:32], 16)}"


def together(summaries: Sequence[Summary]) -> Summary:
    """Of several shards, whose checksums are of one kind."""
    checksums = [one.checksum or "0" for one in summaries]
    total = sum(int(checksum.removeprefix(_MARK)) for checksum in checksums)
    keys = None if summaries[0].keys is None else sum(one.keys or 0 for one in summaries)
    return Summary(sum(one.rows for one in summaries), f"{_MARK * is_digest(checksums[0])}{total}", keys)


def _scalar(value: bytes) -> pa.Scalar:
    """pa.scalar would import pandas, which takes as long as hashing a million rows."""
    offsets = pa.py_buffer(np.array([0, len(value)], np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(value)])[0]


class RowText:
    """The text of a batch's rows."""

    def __init__(self, rows: pa.RecordBatch) -> None:
        values = (column.cast(pa.binary()) for column in rows.columns)
        parts = [*values, _scalar(b","), _scalar(END)]
        texts = pc.binary_join_element_wise(*parts, null_handling="replace", null_replacement=NULL)
        self._data, self._starts = texts.buffers()[2], text_offsets(texts)

    def between(self, start: int, end: int) -> memoryview:
        """With a comma after the last row too."""
        return memoryview(self._data)[self._starts[start] : self._starts[end]]
