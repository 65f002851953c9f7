"""Rows as CSV, spelled the same whichever engine gave them."""

import csv
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TextIO

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def _field(value: object, for_spreadsheets: bool) -> object:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return value.hex()
    if for_spreadsheets and isinstance(value, str) and value.startswith(_STARTS_A_FORMULA):
        return f"'{value}"
    return value


def write_csv(
    file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]], *, for_spreadsheets: bool
) -> None:
    """A spreadsheet would run a text such as =1+1, so for one it gets an apostrophe in front."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_field(value, for_spreadsheets) for value in row] for row in rows)
