"""The project whose pages this Airflow serves."""

import os
from pathlib import Path

from airflow.configuration import conf

from meshmart.connections.storage import VARIABLE, named_storage, place_at
from meshmart.core.errors import DeclarationError
from meshmart.pages.declarations import saved_project
from meshmart.project.current import project_at
from meshmart.project.graph import TABLES_FOLDER, Project, settings_file


def served_project() -> Project:
    """As it is declared now, so that a column is masked from the moment it is marked personal.

    Where this machine has no copy, as with a DAG bundle, it is as the tasks last saved it.
    """
    if named := os.environ.get("MESHMART_PROJECT"):
        return project_at(Path(named))
    root = Path(conf.get_mandatory_value("core", "dags_folder")).parent
    if settings_file(root) or (root / TABLES_FOLDER).is_dir():
        return project_at(root)
    if storage := named_storage():
        return saved_project(place_at(storage, root))
    raise DeclarationError(
        f"The API server finds no meshmart project in {root}. Set MESHMART_PROJECT to its folder. If the project is "
        f"not on this machine, set {VARIABLE}, here and for the tasks, to a folder or object storage that both reach."
    )
