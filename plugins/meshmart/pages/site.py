"""Each page, for one request of one user."""

import io
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from meshmart.checks.quarantine import BROKEN_LINE
from meshmart.connections.storage import Place
from meshmart.pages.editions import Editions
from meshmart.pages.lineage import lay_out
from meshmart.pages.masking import Masker
from meshmart.pages.overview import Overview, TableRow
from meshmart.pages.records import COMMAND_LINE, BadRow, Freshness, TableRecord
from meshmart.pages.rendering import Paths, render
from meshmart.pages.run_report import Problem, RunReport
from meshmart.pages.store import Store
from meshmart.pages.viewer import MAIN_DAG, NotFoundError, RefusedError, Viewer, guarding
from meshmart.project.graph import Project
from meshmart.project.steps import table_behind
from meshmart.reports.csv_text import write_csv

PAGE_ROWS = 100
_RUNS_OF_A_DAG = 7


def _columns_of(rows: Sequence[BadRow]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.values))


class Site:
    def __init__(self, project: Project, viewer: Viewer, paths: Paths) -> None:
        self.project, self.viewer, self.paths = project, viewer, paths
        self.store, self.masker = Store(project), Masker(project)
        self._reports: dict[tuple[str, str], RunReport] = {}

    def overview(self) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        recent = [run for run in self.store.recent_runs(_RUNS_OF_A_DAG) if self.viewer.may_see(guarding(run[0]))]
        runs = [self._report(*run) for run in dict.fromkeys([*self._latest_runs, *recent])]
        runs.sort(key=lambda run: run.ended_at or datetime.max, reverse=True)
        overview = Overview(
            self.store.survey().warehouse, self.project.settings.alerts, self._rows, self._problems, runs
        )
        return self._render("overview", overview=overview)

    def run(self, dag_id: str, run_id: str) -> str:
        self._require(self.viewer.may_see(guarding(dag_id)))
        report = self._report(dag_id, run_id)
        editions = [] if report.steps else Editions(self.project).newest_first()
        written = [(name, one) for name, one in editions if (one.flow, one.run_id) == (dag_id, run_id)]
        return self._render("run", report=report, written=written[:1], columns_of=_columns_of)

    def quarantine(self, table: str | None = None, page: int = 1) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        counts = {name: record.quarantined for name, record in self._tables.items() if record.quarantined}
        table = table or max(counts, key=counts.__getitem__, default=None)
        total, rows = self._quarantined(table) if table else (0, [])
        pages = max(1, -(-len(rows) // PAGE_ROWS))
        page = min(max(page, 1), pages)
        shown = rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]
        reasons = Counter(row.reasons for row in rows).most_common(5)
        paging = {"total": total, "kept": len(rows), "page": page, "pages": pages}
        return self._render(
            "quarantine", counts=counts, table=table, rows=shown, columns_of=_columns_of, reasons=reasons, **paging
        )

    def quarantine_csv(self, table: str) -> str:
        _, rows = self._quarantined(table)
        columns, text = _columns_of(rows), io.StringIO()
        lines = ([row.key, row.reasons, row.batch_id, row.is_blocked, *map(row.values.get, columns)] for row in rows)
        write_csv(text, ["_key", "_reasons", "_batch", "_is_blocked", *columns], lines, for_spreadsheets=True)
        return text.getvalue()

    def lineage(self) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        rows = {row.name: row for row in self._rows if row.step}
        graph = lay_out({name: [one for one in self.project.steps[name].upstream if one in rows] for name in rows})
        readers: dict[str, list[str]] = {name: [] for name in rows}
        for report in self.project.reports.values():
            for table in rows.keys() & map(table_behind, report.select.inputs):
                readers[table].append(report.title)
        return self._render("lineage", graph=graph, rows=rows, readers=readers)

    def reports(self, before: str | None = None) -> str:
        flows: list[str] = [report.fields.flow for report in self.project.reports.values()]
        self._require(any(map(self.viewer.may_see, flows or [MAIN_DAG])))
        listing = Editions(self.project).listing(flows, self.viewer.may_see, before)
        return self._render("reports", listing=listing, before=before)

    def report(self, edition: str, name: str) -> str:
        self.report_file(edition, name, "html")
        manifest = Editions(self.project).manifest(edition)
        return self._render("report", edition=edition, manifest=manifest, name=name)

    def report_file(self, edition: str, name: str, suffix: str) -> Place:
        editions = Editions(self.project)
        self._require(self.viewer.may_see(editions.manifest(edition).flow))
        return editions.file(edition, name, suffix)

    def download_name(self, edition: str, name: str, suffix: str) -> str:
        """For a file that `report_file` has given."""
        return Editions(self.project).entry(edition, name).file_name(suffix)

    @staticmethod
    def _require(is_allowed: bool) -> None:
        if not is_allowed:
            raise RefusedError

    def _render(self, template: str, **values: object) -> str:
        timezone = self.project.settings.timezone
        return render(template, self.paths, timezone=timezone, broken_line=BROKEN_LINE, **values)

    @cached_property
    def _tables(self) -> dict[str, TableRecord]:
        """The tables and checkpoints that this user may see."""
        records = {name: self.store.table(name) for name in self.project.tasks}
        guards = {
            name: one.dag_ids or [MAIN_DAG, *self.project.flows_of.get(name, ())] for name, one in records.items()
        }
        return {name: one for name, one in records.items() if any(map(self.viewer.may_see, guards[name]))}

    @cached_property
    def _rows(self) -> list[TableRow]:
        found = self.store.survey().tables
        return [
            TableRow(name, self.project.steps.get(name), record, found.get(name, Freshness()), self._problems)
            for name, record in self._tables.items()
        ]

    @cached_property
    def _latest_runs(self) -> list[tuple[str, str]]:
        """From Airflow, which also knows the runs that published nothing."""
        dag_ids = {
            MAIN_DAG,
            *self.project.flows,
            *(dag_id for record in self._tables.values() for dag_id in record.dag_ids),
        }
        seen = sorted(filter(self.viewer.may_see, dag_ids))
        return [(dag_id, run_id) for dag_id in seen if (run_id := self.viewer.latest_run(dag_id))]

    @cached_property
    def _problems(self) -> list[Problem]:
        """The last step of each table, if it failed, and the tasks that failed without a word in the latest runs."""
        found: list[Problem] = []
        for table, record in self._tables.items():
            points = [*record.trend[-1:], *(one for flow, one in record.failures.items() if flow in self.project.flows)]
            for dag_id, run_id in dict.fromkeys((one.dag_id, one.run_id) for one in points if one.level == "bad"):
                # All flows share a checkpoint's name, and its message is about the tables of one.
                if table in self.project.steps or self.viewer.may_see(guarding(dag_id)):
                    found += [one for one in self._report(dag_id, run_id).problems if one.task == table]
        explained = {problem.task for problem in found}
        silent = [one for run in self._latest_runs for one in self._report(*run).problems if one.step is None]
        return [*found, *(problem for problem in silent if problem.task not in explained)]

    def _report(self, dag_id: str, run_id: str) -> RunReport:
        if (dag_id, run_id) not in self._reports:
            steps = [self.masker.step(step) for step in self.store.steps(dag_id, run_id) if step.table in self._tables]
            states = {} if dag_id == COMMAND_LINE else self.viewer.task_states(dag_id, run_id)
            self._reports[dag_id, run_id] = RunReport(self.project, dag_id, run_id, steps, states)
        return self._reports[dag_id, run_id]

    def _quarantined(self, table: str) -> tuple[int, list[BadRow]]:
        if table not in self.project.steps:
            raise NotFoundError("The project declares no such table.")
        self._require(table in self._tables)
        record = self.store.quarantine(table)
        return record.total, [self.masker.row(table, row) for row in record.rows]
