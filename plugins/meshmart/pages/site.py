"""Each page, for one request of one user."""

import io
from collections import Counter
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from meshmart.checks.quarantine import BROKEN_LINE
from meshmart.connections.storage import Place
from meshmart.pages.catalogue import Catalogue
from meshmart.pages.editions import Editions
from meshmart.pages.lineage import lay_out
from meshmart.pages.masking import Masker
from meshmart.pages.overview import Overview, TableRow
from meshmart.pages.problems import Problem
from meshmart.pages.quarantined import columns_of, matching, sorted_by
from meshmart.pages.records import COMMAND_LINE, BadRow, Restated, TableRecord
from meshmart.pages.rendering import Paths, render
from meshmart.pages.restatements import MOST_LISTED, RECENT_DAYS
from meshmart.pages.run_report import RunReport
from meshmart.pages.store import Store
from meshmart.pages.viewer import MAIN_DAG, NotFoundError, RefusedError, Viewer, guarding
from meshmart.project.graph import Project
from meshmart.project.privacy import personal_columns
from meshmart.project.reports import REPORT_FLOWS, Report
from meshmart.reports.csv_text import write_csv
from meshmart.reports.failures import last_failures
from meshmart.state.account import Account
from meshmart.state.restatements.wording import lines_of, signed

PAGE_ROWS = 100
_RUNS_OF_A_DAG = 7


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
        overview = Overview(self.account, self._rows, self._problems, runs)
        return self._render("overview", overview=overview, largest_restated=self._restated[:1])

    def run(self, dag_id: str, run_id: str) -> str:
        self._require(self.viewer.may_see(guarding(dag_id)))
        report = self._report(dag_id, run_id)
        editions = [] if report.steps else Editions(self.project).newest_first()
        written = [(name, one) for name, one in editions if (one.flow, one.run_id) == (dag_id, run_id)]
        now = Overview(self.account, self._rows, self._problems, []).verdict if self._tables else None
        return self._render("run", report=report, written=written[:1], now=now)

    def quarantine(
        self, table: str | None = None, page: int = 1, search: str = "", sort: str = "", is_descending: bool = False
    ) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        counts = {name: record.quarantined for name, record in self._tables.items() if record.quarantined}
        table = table or max(counts, key=counts.__getitem__, default=None)
        total, kept = self._quarantined(table) if table else (0, [])
        rows = sorted_by(matching(kept, search), sort, is_descending)
        pages = max(1, -(-len(rows) // PAGE_ROWS))
        page = min(max(page, 1), pages)
        return self._render(
            "quarantine",
            counts=counts,
            rows=rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS],
            reasons=Counter(row.reasons for row in rows).most_common(5),
            asked={"table": table, "search": search, "sort": sort, "descending": is_descending},
            **{"total": total, "kept": len(kept), "found": len(rows), "page": page, "pages": pages},
        )

    def quarantine_csv(self, table: str) -> str:
        _, rows = self._quarantined(table)
        columns, text = columns_of(rows), io.StringIO()
        lines = ([row.key, row.reasons, row.batch_id, row.is_blocked, *map(row.values.get, columns)] for row in rows)
        write_csv(text, ["_key", "_reasons", "_batch", "_is_blocked", *columns], lines, for_spreadsheets=True)
        return text.getvalue()

    def restatements(self) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        words = {"lines_of": lines_of, "signed": signed, "clock": self.project.clock}
        return self._render("restatements", listed=self._restated, days=RECENT_DAYS, most=MOST_LISTED, **words)

    def lineage(self) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        rows, inputs = {row.name: row for row in self._rows if row.status}, dict[str, list[str]]()
        for name, table in self.project.tables.items():
            inputs |= {name: [one for one in table.upstream if one in inputs]} if name in rows else {}
        readers: dict[str, list[Report]] = {name: [] for name in rows}
        for report in self.project.reports.values():
            for name in rows.keys() & report.tables:
                readers[name].append(report)
        return self._render("lineage", graph=lay_out(inputs), rows=rows, readers=readers)

    def catalogue(self) -> str:
        self._require(bool(self._tables) or self.viewer.may_see(MAIN_DAG))
        project, stored = self.project, {name: record.columns for name, record in self._tables.items()}
        reports = [name for name, report in project.reports.items() if self.viewer.may_see(report.fields.flow)]
        broken = [one for name, one in project.broken.items() if name in stored]
        return self._render("catalogue", entries=Catalogue(project, stored).entries(stored, reports), broken=broken)

    def reports(self, before: str | None = None) -> str:
        flows = [flow for flow in REPORT_FLOWS if self.project.reports_of(flow)]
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
        common = {"timezone": self.project.settings.timezone, "broken_line": BROKEN_LINE, "columns_of": columns_of}
        return render(template, self.paths, account=self.account, **common, **values)

    @cached_property
    def _tables(self) -> dict[str, TableRecord]:
        """The tables and checkpoints that this user may see."""
        records = {name: self.store.table(name) for name in self.project.tasks}
        guards = {
            name: one.dag_ids or [MAIN_DAG, *self.project.flows_of.get(name, ())] for name, one in records.items()
        }
        return {name: one for name, one in records.items() if any(map(self.viewer.may_see, guards[name]))}

    @cached_property
    def account(self) -> Account:
        project, survey = self.project, self.store.survey()
        survey.drop_unmasked_rows(personal_columns(project))
        # A step that cannot reach the warehouse takes no survey.
        last = {name: record.trend[-1] for name, record in self._tables.items() if record.trend}
        cut_off = [
            name
            for name, one in last.items()
            if one.level == "bad" and one.ended_at > (survey.taken_at or datetime.min)
        ]
        hidden = [name for name in project.tasks if name not in self._tables]
        hidden += [
            one.name for flow in REPORT_FLOWS if not self.viewer.may_see(flow) for one in project.reports_of(flow)
        ]
        return Account(project, survey, [*cut_off, *self._silent], last_failures(project), hidden)

    @cached_property
    def _restated(self) -> list[Restated]:
        """A cause may quote a table of another flow, which this user may not see."""

        def hides(table: str, column: str) -> bool:
            return table not in self._tables or self.masker.hides(table, column)

        return [one.masked(hides) for one in self.store.restatements().listed if one.table in self._tables]

    @cached_property
    def _rows(self) -> list[TableRow]:
        return [TableRow(name, record, self.account) for name, record in self._tables.items()]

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
    def _silent(self) -> dict[str, Problem]:
        """The tasks that failed without a word in the latest runs, and whose table has had no step since."""
        found = {}
        for problem in (one for run in self._latest_runs for one in self._report(*run).problems if one.step is None):
            trend = self._tables[problem.task].trend if problem.task in self._tables else []
            ended_at = self.viewer.ended_at(problem.dag_id, problem.run_id or "", problem.task)
            if not (trend and ended_at and trend[-1].ended_at > ended_at):
                found[problem.task] = problem
        return found

    @cached_property
    def _problems(self) -> list[Problem]:
        """What stops the warehouse now, each with the run that shows why."""
        return [replace(one, stop=stop) for stop in self.account.stops for one in self._explaining(stop.task)]

    def _explaining(self, task: str) -> list[Problem]:
        if task in self._silent:
            return [self._silent[task]]
        record = self._tables[task]
        last = [point for point in record.trend if point.level == "bad"][-1:]
        points = [one for flow, one in record.failures.items() if flow in self.project.flows] or last
        runs = dict.fromkeys((one.dag_id, one.run_id) for one in points)
        # All flows share a checkpoint's name, and its message is about the tables of one.
        shown = (run for run in runs if self.project.declares(task) or self.viewer.may_see(guarding(run[0])))
        found = [one for run in shown for one in self._report(*run).problems if one.task == task]
        return found or [Problem(self.project, task)]

    def _report(self, dag_id: str, run_id: str) -> RunReport:
        if (dag_id, run_id) not in self._reports:
            steps = [self.masker.step(step) for step in self.store.steps(dag_id, run_id) if step.table in self._tables]
            states = {} if dag_id == COMMAND_LINE else self.viewer.task_states(dag_id, run_id)
            refusal = "" if steps else self.store.refusal(dag_id, run_id)
            self._reports[dag_id, run_id] = RunReport(self.project, dag_id, run_id, steps, states, refusal)
        return self._reports[dag_id, run_id]

    def _quarantined(self, table: str) -> tuple[int, list[BadRow]]:
        if not self.project.declares(table):
            raise NotFoundError("The project declares no such table.")
        self._require(table in self._tables)
        record = self.store.quarantine(table)
        return record.total, [self.masker.row(table, row) for row in record.rows]
