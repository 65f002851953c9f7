"""Where the dated folders of reports are, and what each says about itself."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError, field_serializer

from meshmart.connections.storage import Place, storage_of
from meshmart.project.graph import Project

MANIFEST = "manifest.json"
_LONGEST_SUFFIX = 100


def reports_folder(project: Project) -> Place:
    return storage_of(project) / "reports"


def folders_newest_first(project: Project) -> list[Place]:
    """One whose name starts with a dot is unfinished, and so is one without a manifest."""
    return [folder for folder in reversed(reports_folder(project).children()) if not folder.name.startswith(".")]


def in_file_name(parameters: Mapping[str, str]) -> str:
    """Such as _year-2017_month-9. It is safe in a path, a URL and a header, and short enough for any file system."""
    parts = (re.sub(r"[^A-Za-z0-9-]+", "-", f"{name}-{value}").strip("-") for name, value in parameters.items())
    return "".join(f"_{part}" for part in parts)[:_LONGEST_SUFFIX]


class Entry(BaseModel):
    name: str
    title: str
    description: str = ""
    parameters: dict[str, str] = {}
    """The values that it was run with, chosen or by default."""
    restated: str = ""

    def file_name(self, suffix: str) -> str:
        """For a copy that leaves its folder."""
        return f"{self.name}{in_file_name(self.parameters)}.{suffix}"


class Failure(BaseModel):
    name: str
    title: str
    problem: str


class Manifest(BaseModel):
    flow: str
    run_id: str
    written_at: datetime
    fresh_as_of: datetime | None = None
    last_batch: int | None = None
    """Of the warehouse, when the reports read it."""
    parameters: dict[str, str] = {}
    """Those that were chosen. An edition without any is a default one."""
    reports: list[Entry]
    failed: list[Failure] = []

    @property
    def first_report(self) -> Entry | None:
        """The first that the chosen parameters bear on, if any."""
        return max(self.reports, key=lambda entry: len(entry.parameters.keys() & self.parameters.keys()), default=None)

    @property
    def defaults(self) -> dict[str, str]:
        """The values in which all its reports agree."""
        values = [pair for entry in self.reports for pair in entry.parameters.items()]
        return {name: value for name, value in values if all(value == v for other, v in values if other == name)}

    @field_serializer("written_at", "fresh_as_of", when_used="json-unless-none")
    def _with_offset(self, instant: datetime) -> str:
        return instant.isoformat()

    @classmethod
    def of(cls, folder: Place) -> "Manifest | None":
        try:
            return cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=2), encoding="utf-8")
