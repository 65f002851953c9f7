"""Spells stored dates and times as the server does. They are never Python's, which cannot hold a zero date."""

import time
from functools import lru_cache


@lru_cache(maxsize=4096)
def date_text(stored: int) -> str:
    return f"{stored >> 9:04}-{stored >> 5 & 15:02}-{stored & 31:02}"


def clock_text(stored: int) -> str:
    return f"{stored >> 12:02}:{stored >> 6 & 63:02}:{stored & 63:02}"


@lru_cache(maxsize=4096)
def datetime_text(stored: int) -> str:
    year, month = divmod(stored >> 22 & 0x1FFFF, 13)
    return f"{year:04}-{month:02}-{stored >> 17 & 31:02} {clock_text(stored & 0x1FFFF)}"


@lru_cache(maxsize=4096)
def utc_text(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def fraction_text(stored: int, places: int) -> str:
    """Each stored byte holds two places."""
    return "." + str(stored).zfill(places + places % 2)[:places] if places else ""
