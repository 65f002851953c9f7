"""Where the dated folders of reports are, and what each says about itself."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError, field_serializer

from meshmart.connections.locations import STATE_FOLDER

_FILE = "manifest.json"


def reports_folder(root: Path) -> Path:
    return root / STATE_FOLDER / "reports"


def folders_newest_first(root: Path) -> list[Path]:
    """One whose name starts with a dot is unfinished."""
    return sorted(reports_folder(root).glob("[!.]*"), reverse=True)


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
    def of(cls, folder: Path) -> "Manifest | None":
        try:
            return cls.model_validate_json((folder / _FILE).read_bytes())
        except (OSError, ValidationError):
            return None

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=2), encoding="utf-8")
