"""Work on Arrow's arrays of text. Arrow imports pandas when it first converts a Python value, so little here does."""

import struct
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc


def is_found(data: bytes | pa.Buffer, pattern: str) -> bool:
    """Searches UTF-8 with RE2, which takes linear time."""
    offsets = pa.py_buffer(struct.pack("=2i", 0, len(data)))
    whole = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def may_hold(values: pa.Array, pattern: str) -> bool:
    """Searches all the values end to end, which is several times quicker than one by one."""
    _, offsets, data = values.buffers()
    if data is None or not len(values):
        return False
    first, last = (struct.unpack_from("=i", offsets, 4 * (values.offset + at))[0] for at in (0, len(values)))
    return is_found(data[first:last], pattern)


def has_any(mask: pa.Array) -> bool:
    return bool(pc.any(mask).as_py())


def replace(values: pa.Array, mask: pa.Array, change: Callable[[str], str | None]) -> pa.Array:
    """Changes the masked values, with one call for each distinct one."""
    if not has_any(mask):
        return values
    mask = pc.fill_null(mask, False)
    encoded = values.filter(mask).dictionary_encode()
    changed = pa.array([change(value) for value in encoded.dictionary.to_pylist()], pa.string())
    return pc.replace_with_mask(values, mask, changed.take(encoded.indices))
