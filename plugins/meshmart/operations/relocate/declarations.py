"""A project's files as text, which says what they declare also while some of them are broken."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from meshmart.project.current import declared_in
from meshmart.project.graph import TABLES_FOLDER
from meshmart.project.mentions import mentions_in, role_of
from meshmart.project.steps import default_history

SQL_FOLDER = "include/sql/"
_REPORTS = f"{SQL_FOLDER}reports/"


def name_of(file: str) -> str:
    return PurePosixPath(file).stem.lower().removesuffix(".test")


@dataclass(frozen=True)
class Declaration:
    file: str
    fields: dict[str, Any]

    @property
    def name(self) -> str:
        return name_of(self.file)

    @property
    def is_view(self) -> bool:
        return self.fields.get("kind") == "view"

    @property
    def history(self) -> str | None:
        if self.fields.get("kind") != "zipper":
            return None
        return str(self.fields.get("history") or default_history(self.name)).strip().lower()


@dataclass(frozen=True)
class Files:
    texts: dict[str, str]
    """By their paths from the project's folder."""

    @classmethod
    def read(cls, root: Path) -> "Files":
        found = {path.relative_to(root): text or b"" for path, text in declared_in(root).items()}
        shown = sorted(path for path in found if not path.name.startswith("."))
        return cls({path.as_posix(): found[path].decode(errors="surrogateescape") for path in shown})

    def _beside_tables(self, role: str) -> list[str]:
        return [file for file in self.texts if file.rpartition("/")[0] == TABLES_FOLDER and role_of(file) == role]

    @cached_property
    def declarations(self) -> list[Declaration]:
        return [Declaration(file, _fields(self.texts[file])) for file in self._beside_tables("table")]

    def declaration_of(self, name: str) -> Declaration | None:
        return next((one for one in self.declarations if name in (one.name, one.history)), None)

    def tests_of(self, name: str) -> list[str]:
        return [file for file in self._beside_tables("test") if name_of(file) == name]

    def queries_named(self, name: str) -> list[str]:
        queries = (file for file in self.texts if file.startswith(SQL_FOLDER) and not file.startswith(_REPORTS))
        return [file for file in queries if role_of(file) == "query" and name_of(file) == name]

    def queries_of(self, declaration: Declaration) -> list[str]:
        named = declaration.fields.get("stream") or declaration.fields.get("select")
        found = [str(PurePosixPath(SQL_FOLDER, str(named)))] if named else self.queries_named(declaration.name)
        return [file for file in found if file in self.texts]

    def dependents(self, names: Collection[str]) -> list[str]:
        """What reads or names these tables, beside their own declarations and tests. Each comes with its file."""
        return list(dict.fromkeys(f"{what} ({file})" for name in names for what, file in self._naming(name, names)))

    def _naming(self, name: str, own: Collection[str]) -> Iterator[tuple[str, str]]:
        for file, text in self.texts.items():
            for mention in mentions_in(file, text, name):
                role, owner = role_of(file), name_of(file)
                if role == "report" or file.startswith(_REPORTS):
                    is_search = role == "query" and "/" in file.removeprefix(_REPORTS)
                    yield f"the {'search' if is_search else 'report'} {owner}", file
                elif role == "settings":
                    yield "a setting", file
                elif role == "query":
                    readers = (one for one in self.declarations if one.name not in own and file in self.queries_of(one))
                    yield from ((f"the {'view' if one.is_view else 'table'} {one.name}", file) for one in readers)
                elif owner not in own:
                    part = "an audit of" if mention.place.startswith("audits/") else "the table"
                    yield f"{'the unit tests of' if role == 'test' else part} {owner}", file


def _fields(text: str) -> dict[str, Any]:
    with suppress(yaml.YAMLError, ValueError):
        if isinstance(fields := yaml.safe_load(text), dict):
            return fields
    return {}
