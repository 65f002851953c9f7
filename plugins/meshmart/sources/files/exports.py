"""Which files of a folder hold a table, and for which day."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

from meshmart.core.errors import SourceError

_DATA_FILE = re.compile(r"(?P<stem>.+)\.(?P<format>csv|tsv|jsonl|ndjson|parquet|xlsx)(\.gz)?")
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


def stem_and_format(path: Path) -> tuple[str, str]:
    """In lower case. Both are empty for a file that holds no data."""
    match = _DATA_FILE.fullmatch(path.name.lower())
    return (match["stem"], match["format"]) if match else ("", "")


def find_exports(folder: Path, table: str) -> list[Export]:
    entries = _entries(folder)
    undated = [path for path in entries if stem_and_format(path)[0] == table.lower() and not path.is_dir()]
    subfolders = [path for path in entries if path.name.lower() == table.lower() and path.is_dir()]
    if not undated and not subfolders:
        held = ", ".join(path.name + "/" * path.is_dir() for path in entries[:30]) or "nothing"
        raise SourceError(
            f"{folder} has no export of table '{table}'. Expected {table}.csv (or .tsv, .jsonl, .parquet, .xlsx) "
            f"or {table}/YYYY-MM-DD.csv. It holds {held}{', ...' * (len(entries) > 30)}"
        )
    dated = sorted(
        (_day(path), path)
        for subfolder in subfolders
        for path in _entries(subfolder)
        if stem_and_format(path)[1] or path.suffix.lower() in _UNREAD_FORMATS or _is_folder_for_a_period(path)
    )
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


def _is_folder_for_a_period(path: Path) -> bool:
    """Files under `2017/` or `dt=2017-09-07/` were meant to be loaded, unlike those under `old/`."""
    return path.is_dir() and bool(re.search(r"(^|=)\d{4}", path.name))


def _day(path: Path) -> date:
    stem, _ = stem_and_format(path)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", stem) and not path.is_dir():
        with suppress(ValueError):
            return date.fromisoformat(stem)
    raise SourceError(
        f"{path} is not a dated export. Name it YYYY-MM-DD.csv (or .tsv, .jsonl, .parquet, .xlsx), "
        f"or move it out of {path.parent.name}/"
    )
