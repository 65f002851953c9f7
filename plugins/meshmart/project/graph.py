"""A project folder, read into a graph of steps."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from pathlib import Path

from meshmart.core.business_time import Clock
from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion
from meshmart.project.audit_order import predecessors
from meshmart.project.documents import parse, read_fields, read_text
from meshmart.project.key_joins import KeyJoins
from meshmart.project.readable import readable
from meshmart.project.reports import Report, load_report
from meshmart.project.selects import Select, parse_repeatable
from meshmart.project.settings import DAILY_FLOW, LOAD_FLOWS, Settings
from meshmart.project.steps import CURRENT, LAYER_OF, LAYERS, Step, checkpoint_of, table_behind
from meshmart.project.stored import StoredTable
from meshmart.project.tables import (
    KINDS,
    CalendarTable,
    Enrichment,
    FactTable,
    SelectTable,
    SourceTable,
    ZipperTable,
    keeps_changes,
)

SETTINGS_FILE = "meshmart.yaml"
TABLES_FOLDER = "include/tables"


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    steps: dict[str, Step]
    reports: dict[str, Report]

    @classmethod
    def load(cls, root: Path) -> "Project":
        root = root.resolve()
        file = settings_file(root)
        if not file and not (root / TABLES_FOLDER).is_dir():
            raise DeclarationError(f"{root} is not a meshmart project. Go to one, or make one: meshmart init DIR")
        if not file and (root / "dags").is_dir():
            raise missing_settings(root)
        settings = parse(Settings, read_fields(root, file) if file else {}, file or SETTINGS_FILE)
        steps: dict[str, Step] = {}
        for path in sorted((root / TABLES_FOLDER).glob("[!.]*.y*ml")):
            for step in steps_in(root, f"{TABLES_FOLDER}/{path.name}", path.stem.lower()):
                _check_name(step, steps)
                _check_flow(step, settings)
                steps[step.table] = step
        queries = sorted((root / "include/sql/reports").glob("[!.]*.sql"))
        reports = {path.stem: load_report(root, path.stem) for path in queries}
        asked = [select for report in reports.values() for select in (report.select, *report.defaults.values())]
        asked += [select for step in steps.values() for _, select in step.audits]
        for select in [step.select for step in steps.values()] + asked:
            _check_inputs(select, steps)
        steps = KeyJoins(_in_order(steps), {}).of_steps()
        return cls(
            root,
            settings,
            steps,
            {name: replace(report, steps=steps, zone=settings.timezone) for name, report in reports.items()},
        )

    @cached_property
    def _collated(self) -> dict[str, dict[str, Step]]:
        return {}

    def steps_knowing(self, states: Mapping[str, StoredTable]) -> dict[str, Step]:
        """The steps, with what the sources have said of their columns and collations beyond the declarations."""
        known = repr([(table, state.columns, state.native_types) for table, state in sorted(states.items())])
        if (steps := self._collated.get(known)) is None:
            self._collated.clear()
            steps = self._collated[known] = KeyJoins(self.steps, states).of_steps()
        return steps

    def ready_to_run(self, table: str, states: Mapping[str, StoredTable]) -> Step:
        """A step with its SELECT typed. One whose inputs are not built yet is left as it is."""
        step = self.steps_knowing(states)[table]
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

    @property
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
        return [
            name
            for layer, steps in groupby(self.steps_of(flow), lambda step: step.layer)
            for name in (*(step.table for step in steps), checkpoint_of(layer))
        ]

    @property
    def tasks(self) -> list[str]:
        return self.tasks_of(None)

    def landings_above(self, table: str) -> list[str]:
        """The ODS tables that a table is built from, or itself if it is one."""
        return [
            step.table
            for step in self.steps.values()
            if step.layer == "ods" and table in (step.table, *self.below(step.table))
        ]

    def below(self, table: str) -> list[str]:
        """Every table that is built from this one, in dependency order. Below a checkpoint is all that follows it."""
        if table in self.checkpoints:
            return self.tasks[self.tasks.index(table) + 1 :]
        found = [table]
        for step in self.steps.values():
            if set(step.upstream) & set(found):
                found.append(step.table)
        return found[1:]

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


def steps_in(root: Path, file: str, name: str) -> Iterator[Step]:
    fields = read_fields(root, file)
    kind = str(fields.get("kind", ""))
    if kind not in KINDS:
        problem = f"'{kind}' is not a kind of table" if kind else "missing"
        raise DeclarationError(f"{file}: kind: {problem}. {suggestion(kind, KINDS)}")
    table = parse(KINDS[kind], fields, file)

    def select_in(relative: str) -> tuple[tuple[str, ...], Select]:
        query_file = f"include/sql/{relative}"
        if not (root / query_file).is_file():
            raise DeclarationError(f"{file}: its SELECT, {query_file}, does not exist.")
        select = Select.of(query_file, parse_repeatable(read_text(root, query_file), query_file))
        return tuple(map(table_behind, select.inputs)), select

    if isinstance(table, SourceTable):
        yield Step(name, kind, file, table)
        if isinstance(table, ZipperTable):
            yield Step(table.history or "dw_" + name.removeprefix("ods_"), "history", file, table, (name,))
    elif isinstance(table, FactTable):
        inputs, select = select_in(table.stream)
        masters = tuple(enrichment.master for enrichment in table.enrich)
        yield Step(name, kind, file, table, tuple(dict.fromkeys(inputs + masters)), select)
    elif isinstance(table, SelectTable):
        inputs, select = select_in(table.select or f"{LAYER_OF[kind]}/{name}.sql")
        yield Step(name, kind, file, table, tuple(dict.fromkeys(inputs)), select)
    elif isinstance(table, CalendarTable):
        yield Step(name, kind, file, table, table.covers)


def _check_name(step: Step, others: dict[str, Step]) -> None:
    if not re.fullmatch(rf"{step.layer}_\w{{1,48}}", step.table) or table_behind(step.table) != step.table:
        raise step.mistake(
            f"the name {step.table} does not fit a table of kind {step.kind}. It starts with {step.layer}_, "
            f"goes on with up to 48 letters, digits or underscores, and does not end in {CURRENT}."
        )
    if step.table in others:
        raise step.mistake(f"{step.table} is also declared in {others[step.table].file}.")


def _check_flow(step: Step, settings: Settings) -> None:
    flows = [*LOAD_FLOWS, *settings.flows]
    if isinstance(table := step.declaration, SourceTable) and table.flow not in flows:
        raise step.mistake(
            f"flow: there is no flow {table.flow} that loads tables. {suggestion(table.flow, flows)} "
            f"A flow of your own goes under `flows` in {SETTINGS_FILE}."
        )


def _check_inputs(select: Select | None, steps: dict[str, Step]) -> None:
    views = [step.table + CURRENT for step in steps.values() if keeps_changes(step.kind)]
    for name in select.inputs if select else ():
        if select and name not in steps and name not in views:
            raise DeclarationError(f"{select.file}: there is no table {name}. {suggestion(name, [*steps, *views])}")


def _in_order(steps: dict[str, Step]) -> dict[str, Step]:
    for step in steps.values():
        named: dict[str, list[str]] = {}
        if isinstance(step.declaration, FactTable):
            masters = [other.table for other in steps.values() if other.kind == "history" or other.validity]
            named = {enrichment.master: masters for enrichment in step.declaration.enrich}
            need = "enrich: the master must be a zipper's table or a dimension with `valid`"
        elif isinstance(step.declaration, CalendarTable):
            dated = [other.table for other in steps.values() if other.date_column]
            named = dict.fromkeys(step.upstream, dated)
            need = "covers: the table must be a fact, a snapshot or have a date_column"
        for name, choices in named.items():
            if name not in choices:
                raise step.mistake(f"{need}, and {name} is not. {suggestion(name, choices)}")
        for name in (table_behind(name) for _, select in step.audits for name in select.inputs):
            if LAYERS.index(steps[name].layer) > LAYERS.index(step.layer):
                raise step.mistake(f"audits: {name} is built later. Move the audit to that table.")
        for name in step.upstream:
            if LAYERS.index(steps[name].layer) > LAYERS.index(step.layer):
                raise step.mistake(f"a {step.kind} cannot read the mart {name}. Make it a mart too.")
    try:
        order = list(TopologicalSorter(predecessors(steps)).static_order())
    except CycleError as error:
        raise steps[error.args[1][0]].mistake(
            f"tables read each other in a circle: {' → '.join(error.args[1])}."
        ) from None
    return {name: steps[name] for name in sorted(order, key=lambda name: LAYERS.index(steps[name].layer))}
