"""What MySQL writes for SELECT … INTO OUTFILE and `mysqldump --tab`.

A CSV library that is given an escape character reads `\\N` as N. So each escape is first respelled as `\\xHH`, which
no library minds, and is resolved once the fields are split.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from meshmart.sources.files import limits
from meshmart.sources.files.arrays import replace
from meshmart.sources.files.records import records

NULL = "\\N"
QUOTE = "\\x22"
_MEANINGS = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_ESCAPE = re.compile(r"\\(.?)|[\r\n]", re.DOTALL)
_RESPELLED = re.compile(r"\\(?:x([0-9a-f]{2})|N)")
_WRITTEN_BY_MYSQL = re.compile(r'\\[\\"0,;|\t\r\n]|(?<![^,;|\t])\\N(?![^,;|\t\r\n])')


def respelled_lines(path: Path, lines: Iterable[str]) -> Iterator[str]:
    """Takes lines that end in LF. An empty line follows for each line break in a value, so that numbers still hold."""
    end, row, size = "", [], 0
    for line in lines:
        row.append(line)
        if (size := size + len(line)) > limits.LINE_CHARACTERS:
            raise limits.line_too_long(path)
        # MySQL escapes only the first character of the line terminator.
        ending = end or ("\r\n" if line.endswith("\r\n") else "\n")
        text = line.removesuffix(ending)
        if text != line and (len(text) - len(text.rstrip("\\"))) % 2 == 0:
            yield _ESCAPE.sub(_respelled, "".join(row).removesuffix(end := ending)) + "\n"
            yield from "\n" * (len(row) - 1)
            row, size = [], 0
    if row:
        yield _ESCAPE.sub(_respelled, "".join(row)) + "\n"


def _respelled(escape: re.Match[str]) -> str:
    character = _MEANINGS.get(escape[1], escape[1]) if escape[1] else escape[0]
    return NULL if escape[1] == "N" else f"\\x{ord(character):02x}" if character.isascii() else character


def resolved(values: pa.Array) -> pa.Array:
    """Only `\\N` is NULL. An empty field is the empty string."""
    values = pc.fill_null(values, "")
    return replace(values, pc.match_substring(values, "\\"), lambda value: None if value == NULL else unescaped(value))


def unescaped(value: str) -> str:
    return _RESPELLED.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "N", value)


def is_enclosed(lines: Sequence[str], separator: str) -> bool:
    """Without ENCLOSED BY a quote is part of its value. That is the default, and goes with tabs."""
    if any(QUOTE in line for line in lines):
        return True
    if separator != "\t":
        return all(fields is not None for _, _, fields in records(lines, separator, is_padded=False))
    rows = [line.rstrip("\n").split("\t") for line in lines if line.strip()]
    texts = [field for row in rows for field in row if not re.fullmatch(r"[-+\d.e]+|\\N", field)]
    return bool(texts) and all(field.startswith('"') or field.endswith('"') for field in texts)


@dataclass
class Backslashes:
    """What those of some files say about who wrote them."""

    has_null: bool = False
    first_escape: tuple[Path, int] | None = None
    has_others: bool = False
    """Whether there is one that MySQL would have doubled."""

    def add(self, path: Path, lines: Iterable[str]) -> None:
        for number, line in enumerate(lines, 1):
            if "\\" in line:
                self.has_others |= "\\" in _WRITTEN_BY_MYSQL.sub("", line)
                self.has_null |= NULL in _WRITTEN_BY_MYSQL.findall(line)
                self.first_escape = self.first_escape or (path, number)


@dataclass(frozen=True)
class Definition:
    names: tuple[str, ...]
    key: tuple[str, ...]
    texts: frozenset[str]


def definition_in(file: Path) -> Definition | None:
    """From the CREATE TABLE that `mysqldump --tab` writes beside the rows."""
    import sqlglot
    from sqlglot import exp

    found = re.search(r"^CREATE TABLE .*?^\)", file.read_text("utf-8", "replace"), re.DOTALL | re.MULTILINE)
    try:
        table = sqlglot.parse_one(found[0], "mysql") if found else None
    except sqlglot.errors.SqlglotError:
        return None
    if not table or not (columns := list(table.find_all(exp.ColumnDef))):
        return None
    key = table.find(exp.PrimaryKey)
    return Definition(
        tuple(column.name.lower() for column in columns),
        tuple(name.name.lower() for part in (key.expressions if key else ()) if (name := part.find(exp.Identifier))),
        frozenset(one.name.lower() for one in columns if one.kind and re.search("CHAR|TEXT|ENUM", one.kind.this.name)),
    )
