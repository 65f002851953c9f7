"""What a task sees to first, because its worker's disk may not last, nor be the API server's."""

import logging
import os
from pathlib import Path

from airflow.dag_processing.bundles.base import get_bundle_storage_root_path

from meshmart.connections.locations import OWN_AIRFLOW, WAREHOUSE, commit_of
from meshmart.connections.storage import VARIABLE, is_storage_named, storage_of
from meshmart.core.errors import MeshmartError
from meshmart.pages.declarations import save_declarations
from meshmart.project.graph import Project
from meshmart.state.target import Target

log = logging.getLogger(__name__)


def prepare(target: Target) -> None:
    project = target.project
    _refuse_new_warehouse(target)
    if problem := temporary_storage(project):
        log.warning("%s", problem)
    elif is_storage_named(project):
        try:
            save_declarations(project, commit_of(project.root))
        except OSError as error:
            log.warning("The declarations were not saved for the pages: %s", error)


def temporary_storage(project: Project) -> str | None:
    """What is wrong, if the storage is deleted with this version of the project."""
    if (folder := storage_of(project).local) and _is_temporary(folder, project.root):
        return (
            f"Pages, reports and the archive would be kept in {folder}, which is deleted with this version of the "
            f"DAG bundle. Set {VARIABLE} to a folder that lasts, or to object storage."
        )
    return None


def _is_temporary(path: Path, root: Path) -> bool:
    path = path.resolve()
    is_of_this_commit = commit_of(root) is not None and commit_of(path) == commit_of(root)
    return is_of_this_commit or path.is_relative_to(get_bundle_storage_root_path().resolve())


def _refuse_new_warehouse(target: Target) -> None:
    """An empty one would load without a failure, and begin all history again."""
    root, file = target.project.root, target.engine.file
    if file is None or file.exists():
        return
    remedy = f"Set {WAREHOUSE.upper()}, or Airflow's connection {WAREHOUSE}, to"
    if _is_temporary(file, root):
        raise MeshmartError(
            f"The warehouse would be made in {file.parent}, which is deleted with this version of the DAG bundle. "
            f"Nothing was loaded. {remedy} a MySQL database, or to a file on a disk that lasts, by its absolute path."
        )
    is_own_airflow = Path(os.environ.get("AIRFLOW_HOME", "")).resolve() == (root / OWN_AIRFLOW).resolve()
    if target.connections.is_default and not is_own_airflow:
        raise MeshmartError(
            "No warehouse is set, and a task makes none unasked, because its worker's disk may not last. Nothing was "
            f"loaded. {remedy} a MySQL database or, if this disk does last, to {target.connections.warehouse}."
        )
