"""Where the dated folders of reports are, and what each says about itself."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError, field_serializer

from meshmart.connections.storage import Place, storage_of
from meshmart.project.graph import Project

MANIFEST = "manifest.json"


def reports_folder(project: Project) -> Place:
    return storage_of(project) / "reports"


def folders_newest_first(project: Project) -> list[Place]:
    """One whose name starts with a dot is unfinished, and so is one without a manifest."""
    return [folder for folder in reversed(reports_folder(project).children()) if not folder.name.startswith(".")]


class Entry(BaseModel):
    name: str
    title: str
    description: str = ""


class Manifest(BaseModel):
    flow: str
    run_id: str
    written_at: datetime
    fresh_as_of: datetime | None = None
    reports: list[Entry]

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
