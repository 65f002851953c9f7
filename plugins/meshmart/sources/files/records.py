"""Splits lines with Python's csv module, and goes on at the next line where that gives up."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from meshmart.sources.files.cells import extent
from meshmart.sources.files.limits import LINE_CHARACTERS

LOOKAHEAD_CHARACTERS = 1 << 20
"""How far a quoted value may run on over line ends before its quote counts as unclosed."""

Record = tuple[int, int, list[str] | None]
"""Its first line, the line after its last, and its fields. None stands for bad quoting."""

csv.field_size_limit(max(csv.field_size_limit(), LINE_CHARACTERS))


def records(lines: Sequence[str], separator: str, is_padded: bool, widths: range | None = None) -> Iterator[Record]:
    """A record of several lines must have one of these `widths`, or its first line has an unclosed quote."""
    at = 0
    while (start := at) < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=is_padded, strict=True)
        with suppress(csv.Error):
            for fields in reader:
                end = start + reader.line_num
                if end > at + 1 and not _is_one_row(lines[at:end], fields, separator, widths):
                    break
                yield at, end, fields
                at = end
        if at < len(lines):
            yield at, at + 1, _with_blanks_after_quotes(lines[at], separator, is_padded)
            at += 1


def _is_one_row(lines: Sequence[str], fields: Sequence[str], separator: str, widths: range | None) -> bool:
    if sum(map(len, lines[1:])) > LOOKAHEAD_CHARACTERS:
        return False
    if widths is None:
        return True
    if len(fields) not in widths and not extent(fields) < widths.stop <= len(fields):
        return False
    # An inch mark may close an unclosed quote. Each line is then a row by itself.
    are_rows = widths.start > 2 and all(line.count(separator) == widths.start - 1 for line in lines if line.strip())
    return not (are_rows and re.match(r'[^"]*\d"', lines[-1]))


def _with_blanks_after_quotes(line: str, separator: str, is_padded: bool) -> list[str] | None:
    trimmed = re.sub(rf'" +(?={re.escape(separator)}|[\r\n]|$)', '"', line)
    try:
        next(csv.reader([trimmed], delimiter=separator, skipinitialspace=is_padded, strict=True))
    except csv.Error:
        return None
    return next(csv.reader([line], delimiter=separator, skipinitialspace=is_padded))
