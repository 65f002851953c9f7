"""Opens an export with the reader of its format."""

import codecs
import csv
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa

from meshmart.core.errors import Quoted, SourceError
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import SEE_HEADER
from meshmart.sources.files.delimited import DelimitedReader
from meshmart.sources.files.exports import Export, stem_and_format
from meshmart.sources.files.json_lines import JsonLinesReader
from meshmart.sources.files.parquet import ParquetReader
from meshmart.sources.files.reader import Chunk, Reader, open_export
from meshmart.sources.files.totals import LeftOut, Sieve
from meshmart.sources.files.workbook import WorkbookReader

_READERS: dict[str, type[Reader]] = {
    "csv": DelimitedReader,
    "tsv": DelimitedReader,
    "txt": DelimitedReader,
    "jsonl": JsonLinesReader,
    "ndjson": JsonLinesReader,
    "parquet": ParquetReader,
    "xlsx": WorkbookReader,
}
_DAMAGE = (OSError, EOFError, zlib.error, BadZipFile, ParseError, csv.Error, pa.ArrowInvalid)
_MARKS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


@contextmanager
def opened(export: Export, file: FileFormat, expected: Collection[str]) -> Iterator[Reader | None]:
    """None for a file without columns. What goes wrong while it is in use becomes a SourceError."""
    path = export.path
    _, format = stem_and_format(path)
    try:
        reader = _READERS[format](path, file, frozenset(expected)) if path.stat().st_size else None
        yield reader if reader and reader.positions else None
    except UnicodeError as error:
        raise SourceError(
            f"{path} is not {file.encoding} text ({getattr(error, 'reason', error)}). {_encoding_advice(path, error)}"
        ) from None
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or Quoted(str(error), "it is damaged, or in another format")
        raise SourceError(f"{path} cannot be read as {format}: ", reason) from None


def rows_of(reader: Reader, names: Sequence[str], left_out: LeftOut) -> Iterator[Chunk]:
    return Sieve(reader, names, left_out).rows() if reader.head else reader.chunks(names)


def lacking(reader: Reader, names: Collection[str]) -> SourceError:
    found = Quoted(f"Its columns are {', '.join(reader.positions)}", SEE_HEADER)
    return SourceError(f"{reader.path} has no column {', '.join(names)}. ", found)


def _encoding_advice(path: Path, error: UnicodeError) -> str:
    with open_export(path, "rb") as content:
        start = content.read(4)
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        return "It begins like a workbook, an archive or Parquet. Give it the ending of its real format."
    marked = next((encoding for encoding, marks in _MARKS.items() if start.startswith(marks)), None)
    likely = marked or ("utf-16-le" if start[1:2] == b"\0" else "utf-16-be" if start[:1] == b"\0" else None)
    if getattr(error, "reason", "") in ("unexpected end of data", "truncated data"):
        return "It ends inside a character. If it is still being written, run again when it is complete."
    how = "`file: {{encoding: {0}}}` (with `meshmart add`: `--encoding {0}`)".format
    if likely:
        return f"It begins like {likely.upper()}. If it is, declare {how(likely)}."
    return f"Declare the encoding that it was saved in, as in {how('cp1252')}. Other common ones are gbk and shift_jis."
