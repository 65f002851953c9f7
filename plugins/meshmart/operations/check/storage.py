"""Whether the places that the project names for its files can be reached."""

import os
from collections.abc import Iterator

from meshmart.connections.storage import Place, is_storage_named, storage_of
from meshmart.core.errors import MeshmartError
from meshmart.core.findings import Finding
from meshmart.project.graph import Project
from meshmart.runtime.parquet.folder import ParquetFolder
from meshmart.runtime.parquet.publisher import personal_allowed


def storage_findings(project: Project) -> Iterator[Finding]:
    try:
        if is_storage_named(project):
            yield _finding("storage", storage_of(project))
        if project.settings.parquet:
            personal_allowed(project)
            yield _finding("parquet", ParquetFolder(project).place)
    except MeshmartError as error:
        yield Finding("failure", "storage", str(error))


def _finding(subject: str, place: Place) -> Finding:
    if path := place.local:
        folder = next(filter(os.path.exists, (path, *path.parents)))
        if folder.is_dir() and os.access(folder, os.W_OK | os.X_OK):
            return Finding("ok", subject, f"{place} can be written.")
        return Finding("failure", subject, f"{folder} is not a folder that this user may write. Name another.")
    try:
        if not place.has_bucket():
            return Finding("failure", subject, f"The bucket of {place} does not exist. Create it, or name another.")
        place.listing()
    except OSError as error:
        return Finding("failure", subject, f"{place} cannot be read: {error}. Check its URL and the credentials.")
    return Finding("ok", subject, f"{place} can be read. Writing there is not tried.")
