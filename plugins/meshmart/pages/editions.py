"""The dated folders of OLAP reports under reports/ in the project's storage."""

import csv
import io
from collections.abc import Iterator

from meshmart.connections.storage import Place
from meshmart.pages.viewer import NotFoundError
from meshmart.project.graph import Project
from meshmart.project.privacy import MASK, may_quote, outputs_of
from meshmart.reports.manifest import Manifest, folders_newest_first
from meshmart.reports.masking import hidden_places

FORMATS = {
    "html": "text/html; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class Editions:
    """A name from a URL is only ever looked up among the names that exist. It never becomes a path by itself."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._folders = {folder.name: folder for folder in folders_newest_first(project)}

    def newest_first(self) -> Iterator[tuple[str, Manifest]]:
        return ((name, manifest) for name in self._folders if (manifest := self._manifest(name)))

    def _manifest(self, edition: str) -> Manifest | None:
        return Manifest.of(self._folders[edition]) if edition in self._folders else None

    def manifest(self, edition: str) -> Manifest:
        if manifest := self._manifest(edition):
            return manifest
        raise NotFoundError("There are no reports of that date. Housekeeping removes old ones.")

    def file(self, edition: str, report: str, suffix: str) -> Place:
        is_listed = suffix in FORMATS and any(entry.name == report for entry in self.manifest(edition).reports)
        files = {
            one.name: one for one in self._folders[edition].children() if not (one.local and one.local.is_symlink())
        }
        if not is_listed or f"{report}.{suffix}" not in files:
            raise NotFoundError("There is no such report.")
        if self._shows_personal_values(report, files.get(f"{report}.csv")):
            raise NotFoundError("This report is withheld: a column of it has been marked personal. Write it again.")
        return files[f"{report}.{suffix}"]

    def _shows_personal_values(self, report: str, rows: Place | None) -> bool:
        """A finished page or workbook cannot be masked afterwards."""
        if not (declared := self.project.reports.get(report)):
            # Its SELECT has gone, so nothing tells which of its columns are personal now.
            return not may_quote(self.project, self.project.steps)
        outputs = outputs_of(self.project, declared.select)
        if not outputs.worst or rows is None:
            return bool(outputs.personal)
        with io.StringIO(rows.read_text("utf-8-sig"), newline="") as file:
            lines = csv.reader(file)
            places = hidden_places(declared, outputs, next(lines, []))
            return any(line[at] not in ("", MASK) for line in lines for at in places)
