"""Declares views, and runs commands in this process."""

from typer.testing import CliRunner

from meshmart.cli import app


def declare_view(project, name, select, **fields):
    project.write(f"include/sql/views/{name}.sql", select)
    project.declare(name, kind="view", **fields)


def command(project, monkeypatch, *arguments):
    """Gives what it printed, and lets its error through."""
    monkeypatch.chdir(project.root)
    variables = {"MESHMART_SOURCE": project.source, "MESHMART_WAREHOUSE": project.warehouse}
    return CliRunner().invoke(app, arguments, env=variables, catch_exceptions=False)
