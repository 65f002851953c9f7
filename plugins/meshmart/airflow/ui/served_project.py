"""The project whose pages this Airflow serves."""

import os
from pathlib import Path

from airflow.configuration import conf

from meshmart.project.current import project_at
from meshmart.project.graph import Project


def served_project() -> Project:
    """As it is declared now, so that a column is masked from the moment it is marked personal."""
    root = Path(os.environ.get("MESHMART_PROJECT") or Path(conf.get_mandatory_value("core", "dags_folder")).parent)
    return project_at(root)
