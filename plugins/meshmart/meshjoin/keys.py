"""Hashes and compares keys of one or more columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meshmart.meshjoin.arrays import POOL, is_text, is_true, text_offsets, view

_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def can_be_key(kind: pa.DataType) -> bool:
    tests = (is_text, pa.types.is_integer, pa.types.is_decimal, pa.types.is_temporal, pa.types.is_boolean)
    return kind == pa.float64() or any(test(kind) for test in tests)


def comparable(left: pa.DataType, right: pa.DataType) -> bool:
    """Whether equal values of the two types have equal hashes."""
    return left == right or {left, right} == {pa.string(), pa.large_string()}


def hash_is_exact(kinds: Sequence[pa.DataType]) -> bool:
    """Whether equal hashes prove equal keys, as they do for a key of one word."""
    return len(kinds) == 1 and not is_text(kinds[0]) and kinds[0].bit_width <= 64


def hash_keys(columns: Sequence[pa.Array], seed: int) -> np.ndarray:
    """One uint64 a row. Keys that collide under one seed do not under the next, but for chance."""
    hashes = np.full(len(columns[0]), (seed + 1) * 0x9E3779B97F4A7C15 % 2**64, np.uint64)
    for column in columns:
        if is_text(column.type):
            _mix_text(hashes, column)
        else:
            for word in _words(column):
                _mix(hashes, word)
    return hashes


def same_keys(left: Sequence[pa.Array], right: Sequence[pa.Array]) -> np.ndarray:
    """Row by row, by value. NULL equals nothing, and NaN equals NaN, as in the databases that have it."""
    same = np.ones(len(left[0]), np.bool_)
    for ours, theirs in zip(left, right, strict=True):
        equal = is_true(pc.equal(ours, theirs, memory_pool=POOL))
        if pa.types.is_floating(ours.type):
            equal |= is_true(pc.is_nan(ours, memory_pool=POOL)) & is_true(pc.is_nan(theirs, memory_pool=POOL))
        same &= equal
    return same


def _words(column: pa.Array) -> list[np.ndarray]:
    if pa.types.is_boolean(column.type):
        return [is_true(column)]
    if pa.types.is_floating(column.type):
        # Zero and NaN each have several bit patterns.
        values = view(column, np.float64)
        return [np.where(np.isnan(values), np.nan, np.where(values == 0, 0.0, values)).view(np.uint64)]
    width = column.type.byte_width
    if width <= 8:
        return [view(column, f"u{width}")]
    count = width // 8
    words = view(column, np.uint64, count)
    return [words[start::count] for start in range(count)]


def _mix_text(hashes: np.ndarray, column: pa.Array) -> None:
    """Mix in the length, then eight bytes at a time of the values that still have some."""
    offsets = text_offsets(column)
    lengths = np.diff(offsets)
    _mix(hashes, lengths.astype(np.uint64))
    first, size = int(offsets[0]), int(offsets[-1] - offsets[0])
    if not size:
        return
    padded = np.zeros(size + 8, np.uint8)
    padded[:size] = np.frombuffer(column.buffers()[2], np.uint8, size, first)
    word_at = np.ndarray((size + 1,), "<u8", padded, strides=(1,))
    rows = np.flatnonzero(lengths)
    starts, left = offsets[rows] - first, lengths[rows]
    while len(rows):
        mixed = hashes[rows]
        _mix(mixed, word_at[starts] & _LOW_BYTES[np.minimum(left, 8)])
        hashes[rows] = mixed
        longer = left > 8
        rows, starts, left = rows[longer], starts[longer] + 8, left[longer] - 8


def _mix(hashes: np.ndarray, word: np.ndarray) -> None:
    """SplitMix64's finaliser. It is a bijection, so keys of one word never collide."""
    hashes ^= word
    hashes ^= hashes >> 30
    hashes *= 0xBF58476D1CE4E5B9
    hashes ^= hashes >> 27
    hashes *= 0x94D049BB133111EB
    hashes ^= hashes >> 31
