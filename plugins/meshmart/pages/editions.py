"""The dated folders of OLAP reports under reports/ in the project's storage."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from meshmart.connections.storage import Place
from meshmart.pages.viewer import NotFoundError
from meshmart.project.graph import Project
from meshmart.project.privacy import MASK, may_quote, outputs_of
from meshmart.reports.edition import ROW_TYPE
from meshmart.reports.manifest import Entry, Manifest, folders_newest_first
from meshmart.reports.masking import hidden_places, personal_parameters

FORMATS = {
    "html": "text/html; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
PAGE_EDITIONS = 50

Named = tuple[str, Manifest]


@dataclass(frozen=True)
class Listing:
    """One page of the list of editions."""

    latest: dict[str, Named]
    """By flow, its newest edition with default parameters. Only the first page has them."""
    editions: list[Named]
    has_older: bool


class Editions:
    """A name from a URL is only ever looked up among the names that exist. It never becomes a path by itself."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._folders = {folder.name: folder for folder in folders_newest_first(project)}
        self._manifests: dict[str, Manifest | None] = {}

    def newest_first(self, before: str | None = None) -> Iterator[Named]:
        names = (name for name in self._folders if not before or name < before)
        return ((name, manifest) for name in names if (manifest := self._manifest(name)))

    def listing(self, flows: Collection[str], may_see: Callable[[str], bool], before: str | None) -> Listing:
        """`flows` are those that have reports today. Reading manifests stops when each has its latest."""

        def visible() -> Iterator[Named]:
            return (one for one in self.newest_first(before) if may_see(one[1].flow))

        listed, latest = list(islice(visible(), PAGE_EDITIONS + 1)), dict[str, Named]()
        wanted = set(filter(may_see, flows))
        for name, manifest in () if before else visible():
            if not manifest.parameters:
                latest.setdefault(manifest.flow, (name, manifest))
            if latest.keys() >= wanted:
                break
        return Listing(dict(sorted(latest.items())), listed[:PAGE_EDITIONS], len(listed) > PAGE_EDITIONS)

    def _manifest(self, edition: str) -> Manifest | None:
        if edition in self._folders and edition not in self._manifests:
            manifest = Manifest.of(self._folders[edition])
            self._manifests[edition] = manifest and self._masked(manifest)
        return self._manifests.get(edition)

    def _masked(self, manifest: Manifest) -> Manifest:
        """A parameter may have become personal since it was written."""
        for parameters in (manifest.parameters, *(entry.parameters for entry in manifest.reports)):
            parameters.update(dict.fromkeys(parameters.keys() & self._personal, MASK))
        return manifest

    @cached_property
    def _personal(self) -> set[str]:
        reports = (report for report in self.project.reports.values() if report.fields.parameters)
        return {name for report in reports for name in personal_parameters(self.project, report)}

    def entry(self, edition: str, report: str) -> Entry:
        return next(entry for entry in self.manifest(edition).reports if entry.name == report)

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
            if broken := self.project.broken_reports.get(report):
                raise NotFoundError(f"This report is withheld while nobody can tell what to mask: {broken.problem}")
            raise NotFoundError("This report is withheld: a column of it has been marked personal. Write it again.")
        return files[f"{report}.{suffix}"]

    def _shows_personal_values(self, report: str, rows: Place | None) -> bool:
        """A finished page or workbook cannot be masked afterwards."""
        if not (declared := self.project.reports.get(report)):
            # Its SELECT has gone, so nothing tells which of its columns are personal now.
            return not may_quote(self.project, self.project.tables)
        outputs = outputs_of(self.project, declared.select)
        if not outputs.worst or rows is None:
            return bool(outputs.personal)
        with io.StringIO(rows.read_text("utf-8-sig"), newline="") as file:
            lines = csv.reader(file)
            places = hidden_places(declared, outputs, [name for name in next(lines, []) if name != ROW_TYPE])
            return any(line[at] not in ("", MASK) for line in lines for at in places)
