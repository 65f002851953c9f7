"""Reads a project once for as long as its files stay the same. Importing this does not import Airflow.

A task needs the project to parse its DAG and again to run, and parsing the SELECTs takes longer than most tasks' work.
"""

import os
from pathlib import Path

from meshmart.declarations.project import SETTINGS_FILE, Project

_loaded: dict[Path, tuple[dict[Path, bytes], Project]] = {}


def project_at(root: Path) -> Project:
    root = root.resolve()
    try:
        files = _contents(root)
    except OSError:
        # Loading says which file is at fault, if it is one that matters.
        return Project.load(root)
    if root in _loaded and _loaded[root][0] == files:
        return _loaded[root][1]
    project = Project.load(root)
    if all(root / step.select.file in files for step in project.steps.values() if step.select):
        _loaded[root] = files, project
    return project


def _contents(root: Path) -> dict[Path, bytes]:
    paths = [Path(folder, name) for folder, _, names in os.walk(root / "include", followlinks=True) for name in names]
    declarations = (path for path in paths if path.suffix in (".sql", ".yaml", ".yml"))
    return {path: path.read_bytes() for path in (*root.glob(SETTINGS_FILE), *declarations)}
