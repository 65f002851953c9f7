"""Spells the values that the server cannot: it prints six digits of a FLOAT, and HEX() ends at max_allowed_packet."""

import binascii
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def hex_text(values: pa.Array) -> pa.Array:
    valid, offsets, data = values.buffers()
    edges = np.frombuffer(offsets, np.int32, values.offset + len(values) + 1).astype(np.int64)
    digits = binascii.hexlify(memoryview(data)[: edges[-1]]) if data else b""
    buffers = [valid, pa.py_buffer(2 * edges), pa.py_buffer(digits)]
    return pa.Array.from_buffers(pa.large_string(), len(values), buffers, offset=values.offset).cast(pa.string())


def single_precision_text(doubles: pa.Array) -> pa.Array:
    """The shortest digits that mean the same FLOAT: 12345.67 for 12345.669921875."""
    texts = doubles.cast(pa.string()).cast(pa.float64()).cast(pa.float32()).cast(pa.string())
    has_exponent = pc.fill_null(pc.match_substring(texts, "e"), False)
    respelled = pa.array(map(float_text, texts.filter(has_exponent).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, has_exponent, respelled)


def float_text(shortest: str) -> str:
    """Respells Python's form of a float, which takes an exponent sooner and writes it differently."""
    if "e" not in shortest and len(shortest) < 18:
        return "0" if shortest in ("-0.0", "-0") else shortest.removesuffix(".0")
    number = Decimal(shortest).normalize()
    if -15 <= number.adjusted() < max(15, len(number.as_tuple().digits) - 1):
        return f"{number:f}"
    return f"{number:e}".replace("+", "")
