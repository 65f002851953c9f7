"""Reads a project, and where that fails, finds the mistakes in its other files too."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from meshmart.core.errors import DeclarationError
from meshmart.project.documents import parse, read_fields
from meshmart.project.graph import TABLES_FOLDER, Project, settings_file, steps_in
from meshmart.project.reports import load_report
from meshmart.project.settings import Settings


def read_project(root: Path) -> tuple[Project, list[str]]:
    """With mistakes, the project has no tables, and serves only to find its connections."""
    root = root.resolve()
    try:
        return Project.load(root), []
    except DeclarationError as error:
        if not settings_file(root) and not (root / TABLES_FOLDER).is_dir():
            raise
        problems = [str(error)]
    settings = Settings()
    try:
        if file := settings_file(root):
            settings = parse(Settings, read_fields(root, file), file)
    except DeclarationError as error:
        problems.append(str(error))
    readers: list[Callable[[], object]] = [
        partial(list, steps_in(root, f"{TABLES_FOLDER}/{path.name}", path.stem.lower()))
        for path in sorted((root / TABLES_FOLDER).glob("[!.]*.y*ml"))
    ]
    readers += [partial(load_report, root, path.stem) for path in sorted(root.glob("include/sql/reports/[!.]*.sql"))]
    for read in readers:
        try:
            read()
        except DeclarationError as error:
            problems.append(str(error))
    return Project(root, settings, {}, {}), list(dict.fromkeys(problems))
