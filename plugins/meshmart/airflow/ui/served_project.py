"""The project whose pages this Airflow serves."""

import os
from functools import lru_cache
from pathlib import Path

from airflow.configuration import conf

from meshmart.declarations.project import SETTINGS_FILE, Project


def served_project() -> Project:
    """As it is declared now, so that a column is masked from the moment it is marked personal."""
    root = Path(os.environ.get("MESHMART_PROJECT") or Path(conf.get_mandatory_value("core", "dags_folder")).parent)
    files = (file for file in (root / SETTINGS_FILE, *(root / "include").rglob("*")) if file.is_file())
    return _parsed(root, frozenset((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files))


@lru_cache(maxsize=1)
def _parsed(root: Path, versions: frozenset[tuple[Path, int, int]]) -> Project:
    return Project.load(root)
