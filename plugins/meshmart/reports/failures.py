"""Which reports failed when they were last written."""

from meshmart.project.graph import Project
from meshmart.reports.manifest import Manifest, folders_newest_first


def last_failures(project: Project) -> dict[str, str]:
    """Why, by report. An edition for chosen parameters says nothing of the default one."""
    failures, folders = dict[str, str](), folders_newest_first(project)
    for flow in {report.fields.flow for report in project.reports.values()}:
        manifests = (Manifest.of(folder) for folder in folders if folder.name.endswith(flow))
        if latest := next(filter(None, manifests), None):
            failures |= {failure.name: failure.problem for failure in latest.failed}
    return failures
