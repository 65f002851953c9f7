"""A project folder, read into a graph of steps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from meshmart.core.business_time import Clock
from meshmart.core.errors import DeclarationError
from meshmart.project.audit_order import audits_of, judged_by
from meshmart.project.documents import parse, read_fields
from meshmart.project.key_joins import KeyJoins
from meshmart.project.mistakes import BrokenReport, BrokenTable
from meshmart.project.readable import readable
from meshmart.project.reading import TABLES_FOLDER as TABLES_FOLDER
from meshmart.project.reading import read_reports, read_tables
from meshmart.project.reports import Report
from meshmart.project.settings import DAILY_FLOW, LOAD_FLOWS, Settings
from meshmart.project.settings import SETTINGS_FILE as SETTINGS_FILE
from meshmart.project.steps import LAYERS, Step, checkpoint_of, with_inputs
from meshmart.project.stored import StoredTable
from meshmart.project.tables import Enrichment, FactTable, SourceTable
from meshmart.project.views import View, Views


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    steps: dict[str, Step]
    reports: dict[str, Report]
    broken: dict[str, BrokenTable] = field(default_factory=dict)
    """The tables that have a mistake or rest on one. They have tasks, which fail, and no steps."""
    broken_reports: dict[str, BrokenReport] = field(default_factory=dict)
    declared_views: Views = field(default_factory=Views)

    @classmethod
    def read(cls, root: Path) -> "Project":
        """Raises only for a mistake in the settings, on which everything rests."""
        root = root.resolve()
        file = settings_file(root)
        if not file and not (root / TABLES_FOLDER).is_dir():
            raise DeclarationError(f"{root} is not a meshmart project. Go to one, or make one: meshmart init DIR")
        if not file and (root / "dags").is_dir():
            raise missing_settings(root)
        return cls.under(root, parse(Settings, read_fields(root, file) if file else {}, file or SETTINGS_FILE))

    @classmethod
    def under(cls, root: Path, settings: Settings) -> "Project":
        steps, broken, views = read_tables(root, settings)
        steps = KeyJoins(steps, {}).of_steps()
        reports, broken_reports = read_reports(root, steps, broken, views, settings.timezone)
        return cls(root, settings, steps, reports, broken, broken_reports, views)

    @classmethod
    def load(cls, root: Path) -> "Project":
        """Raises for any mistake."""
        project = cls.read(root)
        for mistake in project.mistakes:
            raise DeclarationError(mistake)
        return project

    @property
    def mistakes(self) -> list[str]:
        """Each names its file."""
        problems = [one.problem for one in self.broken.values()] + [one.problem for one in self.broken_reports.values()]
        return list(dict.fromkeys([*self.declared_views.broken.values(), *problems]))

    @property
    def views(self) -> dict[str, View]:
        """Those without a mistake. They have no steps: each SELECT that reads one holds it, expanded."""
        return self.declared_views.sound

    def readers_of(self, view: str) -> list[str]:
        """The tables whose SELECT reads a view, also through other views."""
        return [table for table, step in self.steps.items() if step.select and view in step.select.views]

    def declares(self, table: str) -> bool:
        return table in self.steps or table in self.broken

    @property
    def tables(self) -> dict[str, Step | BrokenTable]:
        return {**self.steps, **self.broken}

    def reports_of(self, flow: str) -> list[Report | BrokenReport]:
        return [
            *(report for report in self.reports.values() if report.fields.flow == flow),
            *(report for report in self.broken_reports.values() if report.flow == flow),
        ]

    @cached_property
    def _collated(self) -> dict[str, tuple[str, Step]]:
        return {}

    def step_knowing(self, table: str, states: Mapping[str, StoredTable]) -> Step:
        """With what the sources have said of their columns and collations beyond the declarations.

        Only the joins of the tables below it can change a step, so the other tables are left out.
        """
        related = with_inputs(self.steps, [table, *self.below(table)])
        known = repr([(name, states[name].columns, states[name].native_types) for name in related if name in states])
        if table not in self._collated or self._collated[table][0] != known:
            self._collated[table] = known, KeyJoins(related, states).of_steps()[table]
        return self._collated[table][1]

    def ready_to_run(self, table: str, states: Mapping[str, StoredTable]) -> Step:
        """A step with its SELECT typed. One whose inputs are not built yet is left as it is."""
        step = self.step_knowing(table, states)
        known = {name: state.columns for name, state in states.items() if state.columns}
        if not step.select or not known.keys() >= set(step.upstream):
            return step
        columns = readable(step.select.inputs, self.steps, known)
        return replace(
            step, select=step.select.typed(columns, self.settings.timezone, "stored", step.declaration.types)
        )

    @property
    def clock(self) -> Clock:
        return Clock(self.settings.timezone)

    @cached_property
    def checkpoints(self) -> dict[str, str]:
        """The layer that each checkpoint closes."""
        return {checkpoint_of(step.layer): step.layer for step in self.steps.values()}

    @property
    def sources(self) -> list[str]:
        """The names of those that its tables are read from."""
        return list(dict.fromkeys(step.connection for step in self.steps.values() if step.layer == "ods"))

    @cached_property
    def flows_of(self) -> dict[str, set[str]]:
        """By table. A derived table is in every flow that brings it rows, so that it is never behind for long."""
        flows: dict[str, set[str]] = {}
        for table, step in self.steps.items():
            if isinstance(step.declaration, SourceTable):
                flows[table] = {step.declaration.flow}
            else:
                flows[table] = {flow for name in step.upstream for flow in flows[name]} or {DAILY_FLOW}
        for table, one in self.broken.items():
            own = {one.flow} & {*LOAD_FLOWS, *self.settings.flows}
            flows[table] = own or {flow for name in one.upstream for flow in flows.get(name, ())} or {DAILY_FLOW}
        return flows

    @property
    def flows(self) -> list[str]:
        """Those that have tables, the daily one first."""
        return sorted(set().union(*self.flows_of.values()), key=lambda flow: (flow != DAILY_FLOW, flow))

    def steps_of(self, flow: str | None) -> list[Step]:
        """None stands for all flows."""
        return [step for table, step in self.steps.items() if not flow or flow in self.flows_of[table]]

    def tasks_of(self, flow: str | None) -> list[str]:
        """Tables and checkpoints, in the order in which they run."""
        tasks: list[str] = []
        for layer in LAYERS:
            tables = [name for name, one in self.tables.items() if one.layer == layer]
            tables = [name for name in tables if not flow or flow in self.flows_of[name]]
            tasks += [*tables, checkpoint_of(layer)] if self.steps.keys() & tables else tables
        return tasks

    @property
    def tasks(self) -> list[str]:
        return self.tasks_of(None)

    def landings_above(self, table: str) -> list[str]:
        """The ODS tables that a table is built from, or itself if it is one."""
        return [step.table for step in with_inputs(self.steps, [table]).values() if step.layer == "ods"]

    def landings_to_correct(self, task: str, audited: Iterable[str] | None = None) -> list[str]:
        """The ODS tables through which a correction reaches a blocked task, also by way of what its audits read.

        `audited` narrows a checkpoint's tables down to those that failed it.
        """
        tables, audits = {task}, judged_by(self.steps, task)
        if layer := self.checkpoints.get(task):
            tables = {table for table, step in self.steps.items() if step.layer == layer}
            tables &= tables if audited is None else set(audited)
            audits = [one for table in tables for one in audits_of(self.steps[table]) if one.audit.severity == "block"]
        tables.update(*(one.tables for one in audits))
        above = {landing for table in tables for landing in self.landings_above(table)}
        return [table for table in self.steps if table in above]

    def below(self, table: str) -> list[str]:
        """Every table that is built from this one, in dependency order. Below a checkpoint is all that follows it."""
        if table in self.checkpoints:
            return self.tasks[self.tasks.index(table) + 1 :]
        if table in self.broken:
            return [name for name, one in self.broken.items() if one.cause == table != name]
        found = {table: None}
        for step in self.steps.values():
            if not found.keys().isdisjoint(step.upstream):
                found[step.table] = None
        return list(found)[1:]

    def lookups_in(self, table: str) -> list[Enrichment]:
        """Those of all facts that have this table as a master."""
        facts = (step.declaration for step in self.steps.values() if isinstance(step.declaration, FactTable))
        return [enrichment for fact in facts for enrichment in fact.enrich if enrichment.master == table]


def settings_file(root: Path) -> str | None:
    """It may be in include/, for deployments that carry only Airflow's usual folders."""
    found = [file for file in (SETTINGS_FILE, f"include/{SETTINGS_FILE}") if (root / file).exists()]
    if len(found) == 2 and not (root / found[0]).samefile(root / found[1]):
        raise DeclarationError(f"{root} has both {' and '.join(found)}. Keep one.")
    return found[0] if found else None


def missing_settings(root: Path) -> DeclarationError:
    """For a project that was deployed, and may have lost the file on the way."""
    return DeclarationError(
        f"{root} has no {SETTINGS_FILE}, so the shop's time zone is unknown, and sales could land on the wrong days. "
        "Copy the project's file there, or into its include/. The least that it needs is a line such as "
        "`timezone: Europe/Oslo`."
    )
