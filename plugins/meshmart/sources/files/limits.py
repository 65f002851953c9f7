"""The largest input that is read. What lies beyond is refused before it fills the memory."""

from pathlib import Path

from meshmart.core.errors import SourceError

LINE_CHARACTERS = 16_000_000
COLUMNS = 2_000


def line_too_long(path: Path, what: str = "line") -> SourceError:
    return SourceError(
        f"{path} has a {what} of over {LINE_CHARACTERS:,} characters, which is the limit. "
        "Check that it is an export with one row on each line, and leave out any column that holds whole files."
    )


def check_width(path: Path, columns: int) -> None:
    if columns > COLUMNS:
        raise SourceError(
            f"{path} has over {COLUMNS:,} columns, which is the limit. "
            "Check that its rows end in line breaks, or export fewer columns."
        )
