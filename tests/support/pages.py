"""The pages of a project, as Airflow would serve them and as they lie on disk."""

import html
import re
from dataclasses import dataclass, field

from meshmart.pages.rendering import Paths
from meshmart.pages.site import Site
from meshmart.pages.store import Store

DAILY = "warehouse_daily"


@dataclass
class Viewer:
    dags: tuple = (DAILY, "olap_reports")
    states: dict = field(default_factory=dict)
    latest: str | None = None

    def may_see(self, dag_id):
        return dag_id in self.dags

    def latest_run(self, dag_id):
        return self.latest

    def task_states(self, dag_id, run_id):
        return self.states


def site(project, **viewer):
    return Site(project.context().project, Viewer(**viewer), Paths("", "/meshmart"))


def store(project):
    return Store(project.context().project)


def on_disk(project):
    return "".join(file.read_text() for file in store(project).folder.local.rglob("*.json"))


def text(page):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.partition("<main>")[2])).split())
