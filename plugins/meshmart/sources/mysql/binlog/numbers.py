"""Spells a stored DECIMAL as the server does."""

from collections.abc import Callable

# A DECIMAL is stored in groups of nine digits. A shorter group takes this many bytes.
_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)


def decimal_reader(precision: int, scale: int) -> Callable[[bytes, int], tuple[str, int]]:
    whole = precision - scale
    digits = [count for count in (whole % 9, *[9] * (whole // 9), *[9] * (scale // 9), scale % 9) if count]
    size = sum(_GROUP_BYTES[count] for count in digits)
    groups, shift = [], 8 * size
    for count in digits:
        shift -= (bits := 8 * _GROUP_BYTES[count])
        groups.append((10**count, shift, (1 << bits) - 1))
    is_positive = 1 << 8 * size - 1

    def read(data: bytes, at: int) -> tuple[str, int]:
        stored = int.from_bytes(data[at : at + size])
        sign, stored = ("", stored ^ is_positive) if stored & is_positive else ("-", stored ^ is_positive - 1)
        number = 0
        for factor, shift, mask in groups:
            number = number * factor + (stored >> shift & mask)
        text = str(number).zfill(scale + 1)
        return f"{sign}{text[:-scale]}.{text[-scale:]}" if scale else sign + text, at + size

    return read
