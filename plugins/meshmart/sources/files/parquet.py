"""Parquet, the one format that states its columns' types."""

import json
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from meshmart.core.column_types import BOOLEAN, DATE, DOUBLE, INTEGER, MAX_PRECISION, TEXT, TIMESTAMP, ColumnType
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import BATCH_ROWS
from meshmart.sources.files.arrays import replace
from meshmart.sources.files.headings import name_columns
from meshmart.sources.files.reader import Chunk, Reader

_PLAIN_TYPES = (
    (pa.types.is_uint64, ColumnType("decimal", 20)),
    (pa.types.is_integer, INTEGER),
    (pa.types.is_floating, DOUBLE),
    (pa.types.is_boolean, BOOLEAN),
    (pa.types.is_date, DATE),
    (pa.types.is_timestamp, TIMESTAMP),
)


class ParquetReader(Reader):
    has_schema = True
    implies_decimal_point = True

    def __init__(self, path: Path, file: FileFormat, expected: Collection[str]) -> None:
        super().__init__(path, file, expected)
        with self.open("rb") as content:
            self._schema = pq.ParquetFile(content).schema_arrow
        self.positions = name_columns(path, self._schema.names, expected)

    def column_type(self, name: str) -> ColumnType:
        type = self._schema.types[self.positions[name]]
        if pa.types.is_dictionary(type):
            type = type.value_type
        if pa.types.is_decimal(type) and type.precision <= MAX_PRECISION and type.scale <= 30:
            return ColumnType("decimal", type.precision, type.scale)
        return next((found for is_it, found in _PLAIN_TYPES if is_it(type)), TEXT)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        stored = {name: self._schema.names[self.positions[name]] for name in names}
        with self.open("rb") as content:
            for batch in pq.ParquetFile(content).iter_batches(BATCH_ROWS, columns=list(stored.values())):
                nothing = pa.nulls(len(batch), pa.string())
                chunk = Chunk(pa.nulls(len(batch), pa.int64()), nothing, dict.fromkeys(names, nothing))
                for name in names:
                    side = chunk.written if self.column_type(name) == TEXT else chunk.typed
                    side[name] = _as_text(batch.column(stored[name]))
                yield chunk


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    type = values.type
    if pa.types.is_nested(type) or isinstance(type, pa.BaseExtensionType):
        return pa.array([_as_json(value) for value in values.to_pylist()], pa.string())
    if pa.types.is_timestamp(type):
        # Dropping the zone leaves UTC.
        text = values.cast(pa.timestamp(type.unit)).cast(pa.string())
        if type.unit != "s":
            text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
        return pc.binary_join_element_wise(text, "+00:00", "") if type.tz else text
    text = values.cast(pa.string())
    if pa.types.is_floating(type) or pa.types.is_decimal(type):
        return replace(text, pc.match_substring_regex(text, "[eE]"), lambda value: f"{Decimal(value):f}")
    return text


def _as_json(value: object) -> str | None:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)
