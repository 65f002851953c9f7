"""Moves between Arrow and NumPy by buffer: pyarrow's own converters import pandas and cost more for each call."""

import numpy as np
import pyarrow as pa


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


def widest_row(batch: pa.RecordBatch) -> int:
    """An upper bound on the bytes of any one row."""
    return sum(
        int(np.diff(text_offsets(column)).max()) + 9 if is_text(column.type) else column.nbytes // len(column) + 1
        for column in batch.columns
    )


def to_arrow(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    data = _packed(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None else _packed(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def _packed(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    if not len(array):
        return np.empty(0, np.bool_)
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(np.bool_)
