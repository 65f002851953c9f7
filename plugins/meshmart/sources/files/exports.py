"""Which files of a folder hold a table, and for which day."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

from meshmart.core.errors import SourceError
from meshmart.project.shards import is_pattern

_DATA_FILE = re.compile(r"(?P<stem>.+)\.(?P<format>csv|tsv|txt|jsonl|ndjson|parquet|xlsx)(\.gz)?")
_LINE_ENDS = (b"\r", b"\n")
_DAY = r"\d{4}-\d\d-\d\d"
_UNREAD_FORMATS = (".xls", ".xlsm", ".xlsb", ".ods", ".json", ".zip", ".gz", ".bz2", ".xz", ".zst")
_UNFINISHED = re.compile(r"^[.~]|~$|\.(tmp|temp|part|partial|crdownload|swp|bak)(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Export:
    path: Path
    day: date | None
    """None for `<table>.<ext>`, the date for `<table>/<YYYY-MM-DD>.<ext>`."""

    def digest(self) -> str:
        try:
            with self.path.open("rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest()
        except OSError as error:
            raise SourceError(f"{self.path} cannot be read: {error.strerror}") from error

    def prefix(self, size: int) -> "Prefix | None":
        """Its first bytes, if it has more than that."""
        digest, last = hashlib.sha256(), b""
        with self.path.open("rb") as content:
            while size and (block := content.read(min(size, 1 << 20))):
                digest.update(block)
                size, last = size - len(block), (last + block)[-4:]
            if not (following := content.read(4)):
                return None
            content.seek(max(self.path.stat().st_size - 4, 0))
            ending = content.read(4)
        # UTF-16 pads a line end with NUL.
        around = (last.rstrip(b"\0")[-1:], following.lstrip(b"\0")[:1])
        is_mid_line = not any(byte in _LINE_ENDS for byte in around)
        return Prefix(digest.hexdigest(), is_mid_line, ending.rstrip(b"\0")[-1:] in _LINE_ENDS)


@dataclass(frozen=True)
class Prefix:
    digest: str
    is_mid_line: bool
    """Whether it ends inside a line."""
    is_file_closed: bool
    """Whether the whole file ends in a line break."""


def stem_and_format(path: Path) -> tuple[str, str]:
    """In lower case. Both are empty for a file that holds no data."""
    match = _DATA_FILE.fullmatch(path.name.lower())
    return (match["stem"], match["format"]) if match else ("", "")


def find_exports(folder: Path, table: str) -> list[Export]:
    if is_pattern(table):
        raise SourceError(
            f"{table} is a pattern, and a folder of exports is not read in shards. Declare each export as a table, "
            "and join them with UNION ALL in a SELECT."
        )
    entries = _entries(folder)
    undated = [path for path in entries if stem_and_format(path)[0] == table.lower() and not path.is_dir()]
    subfolders = [path for path in entries if path.name.lower() == table.lower() and path.is_dir()]
    if subfolders or not all(map(_is_txt, undated)):
        undated = [path for path in undated if not _is_txt(path)]
    if not undated and not subfolders:
        held = ", ".join(path.name + "/" * path.is_dir() for path in entries[:30]) or "nothing"
        raise SourceError(
            f"{folder} has no export of table '{table}'. Expected {table}.csv (or .tsv, .jsonl, .parquet, .xlsx) "
            f"or {table}/YYYY-MM-DD.csv. It holds {held}{', ...' * (len(entries) > 30)}"
        )
    dated = sorted(
        (_day(path), path) for subfolder in subfolders for path in _entries(subfolder) if _is_meant_to_load(path)
    )
    days = {day for day, path in dated if not _is_txt(path)}
    dated = [(day, path) for day, path in dated if not (_is_txt(path) and day in days)]
    if undated and dated:
        raise SourceError(
            f"Table '{table}' has both an undated export, {undated[0]}, and dated ones, such as {dated[0][1]}. "
            "Keep one kind"
        )
    exports = [Export(path, None) for path in undated] or [Export(path, day) for day, path in dated]
    for one, other in pairwise(exports):
        if one.day == other.day:
            day = f" on {one.day}" if one.day else ""
            raise SourceError(f"Both {one.path} and {other.path} claim to hold table '{table}'{day}. Remove one")
    return exports


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not _UNFINISHED.search(path.name))
    except OSError as error:
        raise SourceError(f"{folder} cannot be listed: {error.strerror}") from error


def _is_txt(path: Path) -> bool:
    """`mysqldump --tab` writes these. So do people, as notes, and those give way to any other format."""
    return stem_and_format(path)[1] == "txt"


def _is_meant_to_load(path: Path) -> bool:
    stem, format = stem_and_format(path)
    if format == "txt":
        return bool(re.fullmatch(_DAY, stem))
    return bool(format) or path.suffix.lower() in _UNREAD_FORMATS or _is_folder_for_a_period(path)


def _is_folder_for_a_period(path: Path) -> bool:
    """Files under `2017/` or `dt=2017-09-07/` were meant to be loaded, unlike those under `old/`."""
    return path.is_dir() and bool(re.search(r"(^|=)\d{4}", path.name))


def _day(path: Path) -> date:
    stem, _ = stem_and_format(path)
    if re.fullmatch(_DAY, stem) and not path.is_dir():
        with suppress(ValueError):
            return date.fromisoformat(stem)
    raise SourceError(
        f"{path} is not a dated export. Name it YYYY-MM-DD.csv (or .tsv, .jsonl, .parquet, .xlsx), "
        f"or move it out of {path.parent.name}/"
    )
