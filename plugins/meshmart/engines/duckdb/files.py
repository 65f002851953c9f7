"""Makes and replaces the database file. The caller holds the warehouse's lock."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

_STORAGE_VERSION = "v1.3.0"
"""Tools that are built on DuckDB 1.x cannot open DuckDB 2's own. Older versions than this are slower to write."""


def new_draft(file: Path) -> Path:
    """An empty database beside the file."""
    draft = _cleared_draft(file)
    duckdb.connect(str(draft), config={"storage_compatibility_version": _STORAGE_VERSION}).close()
    return draft


def _cleared_draft(file: Path) -> Path:
    for suffix in (".new.wal", ".new"):
        (draft := file.with_name(file.name + suffix)).unlink(missing_ok=True)
    return draft


def leave_to_readers(file: Path) -> bool:
    """Puts a copy in the file's place. Programs that have it open keep the old one, until they connect again.

    Returns False, having done nothing, if one of them may write.
    """
    file = file.resolve()
    with file.open("rb") as old:
        try:
            # DuckDB's own lock for reading. It keeps writers out until the copy is in place.
            fcntl.lockf(old, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        draft = _cleared_draft(file)
        try:
            with draft.open("wb") as new:
                shutil.copyfileobj(old, new, 8 << 20)
                new.flush()
                os.fsync(new.fileno())
            shutil.copymode(file, draft)
            with suppress(PermissionError):
                os.chown(draft, (status := file.stat()).st_uid, status.st_gid)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    return True
