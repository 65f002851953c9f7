"""The pages of a project, as Airflow would serve them and as they lie on disk."""

import html
import re
from dataclasses import dataclass, field
from datetime import datetime

from meshmart.cli.status import status as status_command
from meshmart.pages.rendering import Paths
from meshmart.pages.site import Site
from meshmart.pages.store import Store
from meshmart.project.graph import Project

DAILY = "warehouse_daily"


@dataclass
class Viewer:
    dags: tuple = (DAILY, "olap_reports")
    states: dict = field(default_factory=dict)
    latest: str | None = None
    ended: datetime | None = None

    def may_see(self, dag_id):
        return dag_id in self.dags

    def latest_run(self, dag_id):
        return self.latest

    def task_states(self, dag_id, run_id):
        return self.states

    def ended_at(self, dag_id, run_id, task):
        return self.ended


def site(project, **viewer):
    return Site(Project.read(project.root), Viewer(**viewer), Paths("", "/meshmart"))


def store(project):
    return Store(Project.read(project.root))


def on_disk(project):
    return "".join(file.read_text() for file in store(project).folder.local.rglob("*.json"))


def text(page):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.partition("<main>")[2])).split())


def verdict(project, **viewer):
    """The overview's first word."""
    return text(site(project, **viewer).overview()).split()[0]


def status(project, monkeypatch, capsys):
    """What `meshmart status` prints."""
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("MESHMART_SOURCE", project.source)
    monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)
    capsys.readouterr()
    status_command()
    return capsys.readouterr().out


def assert_counted(project):
    """The pages' row counts are those of the tables."""
    shown = {table: one.rows for table, one in site(project).account.tables.items() if one.rows is not None}
    assert shown == {table: project.count(table) for table in shown}
    return shown
