"""Splits a row event into rows of text."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from meshmart.sources.mysql.binlog.table_map import Column, Cursor
from meshmart.sources.mysql.binlog.values import reader_for

Row = list[str | None]


def decompressed(data: bytes) -> bytes:
    """MariaDB's form: a byte that says how long the length is, the length, and a zlib stream."""
    return zlib.decompress(data[1 + (data[0] & 7) :])


class RowDecoder:
    """For the events that follow one table map."""

    def __init__(self, columns: Sequence[Column], native: Mapping[str, Any]) -> None:
        self.names = [column.name for column in columns]
        self._readers = [reader_for(column, native.get(column.name)) for column in columns]
        self._bitmap_bytes = (len(columns) + 7) // 8
        self._all = (1 << len(columns)) - 1

    def images(self, body: bytes, is_update: bool, has_extra: bool, is_compressed: bool) -> list[Row]:
        """An update has two for each row: before and after."""
        readers, width, every, from_bytes = self._readers, self._bitmap_bytes, self._all, int.from_bytes
        head = Cursor(body, 8 + from_bytes(body[8:10], "little") if has_extra else 8)
        if head.number() != len(readers):
            raise ValueError("its number of columns is not that of its table map")
        for _ in range(1 + is_update):
            if from_bytes(head.take(width), "little") & every != every:
                raise ValueError("a row lacks columns, so binlog_row_image was not FULL when it was written")
        data, at = (decompressed(body[head.at :]), 0) if is_compressed else (body, head.at)
        rows = []
        while at < len(data):
            nulls = from_bytes(data[at : at + width], "little")
            at += width
            row: Row = []
            for read in readers:
                if nulls & 1:
                    row.append(None)
                else:
                    text, at = read(data, at)
                    row.append(text)
                nulls >>= 1
            rows.append(row)
        if at != len(data):
            raise ValueError("its last row runs past its end")
        return rows
