"""Moves between Arrow and NumPy by buffer: pyarrow's own converters import pandas and cost more for each call."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Arrow's default allocator keeps freed pages to itself. NumPy's lets both libraries reuse the same ones.
POOL = pa.system_memory_pool()
_TRUSTED_POSITIONS = pc.TakeOptions(boundscheck=False)
_ARROW_TYPES = {np.dtype(kind): pa.from_numpy_dtype(kind) for kind in (np.bool_, np.int64, np.uint64)}


def view(array: pa.Array, dtype: type | str, per_row: int = 1) -> np.ndarray:
    """The values of a fixed-width array, without a copy. What lies under a NULL is arbitrary."""
    if not len(array):
        return np.empty(0, dtype)
    skipped = array.offset * per_row * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) * per_row, skipped)


def is_valid(array: pa.Array) -> np.ndarray:
    return _bits(array, 0) if array.null_count else np.ones(len(array), np.bool_)


def is_true(array: pa.Array) -> np.ndarray:
    return _bits(array, 1) & _bits(array, 0) if array.null_count else _bits(array, 1)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def text_offsets(array: pa.Array) -> np.ndarray:
    """Where each value starts in the data buffer, and where the last one ends."""
    dtype = np.dtype(np.int64 if array.type in (pa.large_string(), pa.large_binary()) else np.int32)
    return np.frombuffer(array.buffers()[1], dtype, len(array) + 1, array.offset * dtype.itemsize)


def row_bytes(batch: pa.RecordBatch) -> np.ndarray:
    """The size of each row, with a byte for each column's validity bit."""
    return np.broadcast_to(_row_bytes(batch), batch.num_rows)


def widest_row(batch: pa.RecordBatch) -> int:
    return int(np.max(_row_bytes(batch)))


def narrowest_row(schema: pa.Schema) -> int:
    """Counting only the columns of plain numbers and times."""
    return sum(kind.bit_width for kind in schema.types if pa.types.is_primitive(kind) and kind != pa.null()) // 8


def _row_bytes(batch: pa.RecordBatch) -> np.ndarray | int:
    """One number if all rows have the same size."""
    fixed, lengths = batch.num_columns, []
    for column in batch.columns:
        if is_text(column.type):
            offsets = text_offsets(column)
            lengths.append(offsets[1:] - offsets[:-1])
            fixed += offsets.itemsize
        else:
            fixed += column.nbytes // len(column)
    return sum(lengths, fixed)


def take(rows: pa.RecordBatch | pa.Array, positions: np.ndarray | pa.Array, valid: np.ndarray | None = None) -> Any:
    """The rows at these positions, which must exist, and NULL where `valid` is false."""
    indices = to_arrow(positions, valid) if isinstance(positions, np.ndarray) else positions
    return pc.call_function("take", [rows, indices], _TRUSTED_POSITIONS, POOL)


def to_arrow(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    data = _packed(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None else _packed(valid)
    return pa.Array.from_buffers(_ARROW_TYPES[values.dtype], len(values), [validity, data])


def _packed(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    if not len(array):
        return np.empty(0, np.bool_)
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(np.bool_)
