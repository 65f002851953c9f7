"""Reads a project once for as long as its files stay the same.

A task needs the project to parse its DAG and again to run, and parsing the SELECTs takes longer than most tasks' work.
"""

import os
from pathlib import Path

from meshmart.project.graph import SETTINGS_FILE, Project

_loaded: dict[Path, tuple[dict[Path, bytes | None], Project]] = {}


def project_at(root: Path) -> Project:
    root = root.resolve()
    files = declared_in(root)
    if root in _loaded and _loaded[root][0] == files:
        return _loaded[root][1]
    project = Project.read(root)
    selects = [*(step.select for step in project.steps.values()), *(view.select for view in project.views.values())]
    if all(root / select.file in files for select in selects if select):
        _loaded[root] = files, project
    return project


def declared_in(root: Path) -> dict[Path, bytes | None]:
    paths = [Path(folder, name) for folder, _, names in os.walk(root / "include", followlinks=True) for name in names]
    declarations = (path for path in paths if path.suffix in (".sql", ".yaml", ".yml"))
    return {path: _content(path) for path in (*root.glob(SETTINGS_FILE), *declarations)}


def _content(path: Path) -> bytes | None:
    """Loading says why a file cannot be read, if it is one that matters."""
    try:
        return path.read_bytes()
    except OSError:
        return None
