"""What stands in for a table or a report that cannot be read, so that the rest of the project can go on."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from meshmart.project.steps import LAYERS, default_history, table_behind
from meshmart.project.views import VIEWS_FOLDER


@dataclass(frozen=True)
class BrokenTable:
    """It is still declared: its rows stay, and since nobody knows which columns are personal, none is shown."""

    table: str
    file: str
    problem: str
    cause: str
    """The table that has the mistake: this one, or one that it rests on."""
    kind: str = ""
    flow: str = ""
    """Of a source table. Like the kind and the inputs, it is a guess where the file cannot be parsed."""
    upstream: tuple[str, ...] = ()

    @property
    def layer(self) -> str:
        return self.table.partition("_")[0]

    @property
    def is_cause(self) -> bool:
        return self.cause == self.table


@dataclass(frozen=True)
class BrokenReport:
    name: str
    flow: str
    problem: str
    cause: str | None = None
    """The broken table that it rests on, if the mistake is not its own."""


def task_name(name: str) -> str:
    """The mistake may be in the name itself."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return (name if name.partition("_")[0] in LAYERS and "_" in name else f"ods_{name}")[:60]


def text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").lower()
    except OSError:
        return ""


def field_in(text: str, name: str) -> str:
    """A top-level field's value, also in a file that is not valid YAML."""
    found = re.search(rf"^\W*{name}\s*:\s*['\"]?(\w+)", text, re.MULTILINE)
    return found[1] if found else ""


def salvaged(
    root: Path, file: str, problem: str, others: Collection[str], view_files: Mapping[str, list[str]]
) -> Iterator[BrokenTable]:
    """The tables that a file was meant to declare. `others` are those of the other files."""
    text, table = text_of(root / file), task_name(Path(file).stem.lower())
    if table.startswith("ods_"):
        yield BrokenTable(table, file, problem, table, field_in(text, "kind"), field_in(text, "flow"))
        named = [name for name in re.findall(r"^\s*\w+\W+(dw_\w+)\W*$", text, re.MULTILINE) if name not in others]
        history = named[0] if named else default_history(table)
        is_zipper = "zipper" in text or get_close_matches(field_in(text, "kind"), ["zipper"])
        if (named or is_zipper) and history not in others:
            yield BrokenTable(task_name(history), file, problem, table, "history", upstream=(table,))
        return
    words, unread = _words_of(root, file, f"{table.partition('_')[0]}/{table}.sql"), dict(view_files)
    while view := next((word for word in words if word in unread), None):
        words += _words_of(root, unread.pop(view)[0], f"{VIEWS_FOLDER}/{view}.sql")
    inputs = dict.fromkeys(name for name in map(table_behind, words) if name in others and name != table)
    yield BrokenTable(table, file, problem, table, field_in(text, "kind"), upstream=tuple(inputs))


def _words_of(root: Path, file: str, usual_query: str) -> list[str]:
    """Of a declaration and of its SELECT."""
    text = text_of(root / file)
    queries = {usual_query, *re.findall(r"\w[\w/]*\.sql", text)}
    return re.findall(r"\w+", " ".join([text, *(text_of(root / "include/sql" / one) for one in sorted(queries))]))
