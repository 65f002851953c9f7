"""Reads a project, and where its settings fail, finds the mistakes in its other files too."""

from pathlib import Path

from meshmart.core.errors import DeclarationError
from meshmart.project.graph import TABLES_FOLDER, Project, settings_file
from meshmart.project.settings import Settings


def read_project(root: Path) -> tuple[Project, list[str]]:
    """With mistakes, the project has no tables, and serves only to find its connections."""
    root, problems = root.resolve(), []
    try:
        project = Project.read(root)
    except DeclarationError as error:
        if not settings_file(root) and not (root / TABLES_FOLDER).is_dir():
            raise
        project, problems = Project.under(root, Settings()), [str(error)]
    problems += project.mistakes
    return Project(root, project.settings, {}, {}) if problems else project, problems
