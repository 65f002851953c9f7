"""What openpyxl leaves out when it streams a sheet: merged cells, and formulas that were never calculated."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from meshmart.sources.files import limits
from meshmart.sources.files.arrays import is_found

_BLOCK_BYTES = 1 << 20
_MARKED = r"<(\w+:)?(f|mergeCell)[ />]"


@dataclass
class Marks:
    """Rows and columns count from 1."""

    merged: dict[int, list[tuple[int, int, int]]] = field(default_factory=dict)
    """By its first row: each range's last row, first column and last column."""
    uncalculated: set[tuple[int, int]] = field(default_factory=set)


def marked_parts(path: Path, archive: ZipFile) -> set[str]:
    """The parts of a workbook that have formulas or merged cells. Refuses one with a cell beyond the limit."""
    found = set()
    for name in archive.namelist():
        if name.endswith(".xml"):
            with archive.open(name) as part:
                run, tail = 0, b""
                while block := part.read(_BLOCK_BYTES):
                    run = len(block) - block.rfind(b"<") if b"<" in block else run + len(block)
                    if run > limits.LINE_CHARACTERS:
                        raise limits.line_too_long(path, "cell")
                    if name not in found and is_found(tail + block, _MARKED):
                        found.add(name)
                    tail = block[-32:]
    return found


def marks_in(archive: ZipFile, part: str) -> Marks:
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    marks, zeros, has_results, row, column = Marks(), set(), False, 1, 0
    with archive.open(part) as content:
        for _, element in iterparse(content):
            tag = element.tag.rpartition("}")[2]
            if tag == "c":
                row, column = coordinate_to_tuple(at) if (at := element.get("r")) else (row, column + 1)
                if element.find("{*}f") is not None:
                    result = element.findtext("{*}v")
                    if result == "0":
                        zeros.add((row, column))
                    elif result or (result == "" and element.get("t") == "str") or element.find("{*}is") is not None:
                        has_results = True
                    else:
                        marks.uncalculated.add((row, column))
            elif tag == "row":
                row, column = int(element.get("r") or row) + 1, 0
                element.clear()
            elif tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.get("ref"))
                marks.merged.setdefault(top, []).append((bottom, left, right))
    # Some libraries write 0 for every result, and ask the spreadsheet to calculate when it opens the file.
    if zeros and not has_results and _is_left_to_calculate(archive):
        marks.uncalculated |= zeros
    return marks


def _is_left_to_calculate(archive: ZipFile) -> bool:
    part = "xl/workbook.xml"
    return part in archive.namelist() and bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(part)))
