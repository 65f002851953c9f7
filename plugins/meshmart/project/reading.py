"""Reads a project's tables, views and reports. A mistake sets aside its file, and what rests on that."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion
from meshmart.project.audit_order import predecessors
from meshmart.project.documents import parse, read_fields
from meshmart.project.mistakes import BrokenReport, BrokenTable, field_in, salvaged, text_of
from meshmart.project.reliance import check_reliance
from meshmart.project.reports import Report, load_report
from meshmart.project.selects import Select, parse_mysql, read_select
from meshmart.project.settings import LOAD_FLOWS, SETTINGS_FILE, Settings
from meshmart.project.steps import CURRENT, LAYER_OF, LAYERS, Step, default_history, table_behind
from meshmart.project.tables import (
    KINDS,
    CalendarTable,
    FactTable,
    SelectTable,
    SourceTable,
    ZipperTable,
    keeps_changes,
)
from meshmart.project.views import VIEW, VIEWS_FOLDER, Views, read_views

TABLES_FOLDER = "include/tables"

Steps = dict[str, Step]
Broken = dict[str, BrokenTable]


def read_tables(root: Path, settings: Settings) -> tuple[Steps, Broken, Views]:
    """The steps are in the order in which they run, and a broken table comes after its cause."""
    steps, problems = Steps(), dict[str, str]()
    table_files, view_files = _declarations(root)
    views = read_views(root, view_files)
    for file in table_files:
        try:
            found = Steps()
            for step in _steps_in(root, file, Path(file).stem.lower(), views):
                _check_name(step, steps | found, view_files)
                _check_flow(step, settings)
                found[step.table] = replace(step, declared_views=views)
            steps |= found
        except DeclarationError as error:
            problems[file] = str(error)
    broken = Broken()
    for file, problem in problems.items():
        for one in salvaged(root, file, problem, steps, view_files):
            # Of two files for one table, neither is known to be the right one.
            if one.table in steps:
                _set_aside(steps[one.table].file, one.table, problem, steps, broken)
            broken.setdefault(one.table, one)
    while fault := _first_fault(steps, broken, views):
        step, cause, problem = fault
        _set_aside(step.file, cause, problem, steps, broken)
    order = list(TopologicalSorter(predecessors(steps)).static_order())
    steps = {name: steps[name] for name in sorted(order, key=lambda name: LAYERS.index(steps[name].layer))}
    return steps, broken, _resting_on(views, steps, broken)


def _declarations(root: Path) -> tuple[list[str], dict[str, list[str]]]:
    """The files of tables, and those of each view."""
    tables, views = list[str](), dict[str, list[str]]()
    for path in sorted((root / TABLES_FOLDER).glob("[!.]*.y*ml")):
        file = f"{TABLES_FOLDER}/{path.name}"
        if path.stem.endswith(".test"):
            continue
        if _is_view(root, file):
            views.setdefault(path.stem.lower(), []).append(file)
        else:
            tables.append(file)
    return tables, views


def _is_view(root: Path, file: str) -> bool:
    """Also where the file has a mistake, so that it gets no task and its readers are told why they wait."""
    text, name = text_of(root / file), Path(file).stem.lower()
    if (kind := field_in(text, "kind")) in KINDS:
        return False
    with suppress(DeclarationError):
        kind = str(read_fields(root, file).get("kind", ""))
    has_query = (root / "include/sql" / VIEWS_FOLDER / f"{name}.sql").exists()
    return kind not in KINDS and (has_query or bool(get_close_matches(kind, [VIEW])))


def _resting_on(views: Views, steps: Steps, broken: Broken) -> Views:
    """Without those that read a table which is broken, or is not there."""
    found = Views(broken=dict(views.broken))
    for name, view in views.sound.items():
        try:
            if cause := _broken_among([name, *_names_in(view.select)], broken):
                raise DeclarationError(cause.problem)
            _check_inputs(view.select, steps, views)
            found.sound[name] = view
        except DeclarationError as error:
            found.broken[name] = str(error)
    return found


def _names_in(*selects: Select) -> list[str]:
    """A view is among the broken tables if a table has its name too."""
    return [name for select in selects for name in (*select.views, *map(table_behind, select.inputs))]


def _broken_among(names: Iterable[str], broken: Broken) -> BrokenTable | None:
    return next((broken[name] for name in names if name in broken), None)


def _set_aside(file: str, cause: str, problem: str, steps: Steps, broken: Broken) -> None:
    """A zipper's two steps go together, since the audits of its history also judge its reads."""
    own = [steps.pop(table) for table, step in list(steps.items()) if step.file == file]
    cause = own[0].table if any(step.table == cause for step in own) else cause
    for step in own:
        flow = step.declaration.flow if step.layer == "ods" and isinstance(step.declaration, SourceTable) else ""
        broken[step.table] = BrokenTable(step.table, file, problem, cause, step.kind, flow, step.upstream)


def _first_fault(steps: Steps, broken: Broken, views: Views) -> tuple[Step, str, str] | None:
    """A step that cannot run, the table that has the mistake, and the mistake."""
    for step in steps.values():
        try:
            if one := _broken_among([*step.upstream, *_names_in(*step.selects)], broken):
                return step, one.cause, one.problem
            for select in step.selects:
                _check_inputs(select, steps, views)
            check_reliance(step, steps)
            _check_links(step, steps)
        except DeclarationError as error:
            return step, step.table, str(error)
    try:
        TopologicalSorter(predecessors(steps)).prepare()
    except CycleError as error:
        circle = error.args[1]
        step, links = steps[circle[0]], (name + _through(steps[name].select, read) for read, name in pairwise(circle))
        problem = f"tables read each other in a circle: {' → '.join([circle[0], *links])}."
        return step, step.table, str(step.mistake(problem))
    return None


def read_reports(
    root: Path, steps: Steps, broken: Broken, views: Views, zone: str
) -> tuple[dict[str, Report], dict[str, BrokenReport]]:
    reports, failed = dict[str, Report](), dict[str, BrokenReport]()
    for name in (path.stem for path in sorted((root / "include/sql/reports").glob("[!.]*.sql"))):
        try:
            report = load_report(root, name, views)
            if causes := [broken[table] for table in sorted(report.tables) if table in broken]:
                failed[name] = BrokenReport(name, report.fields.flow, causes[0].problem, causes[0].cause)
                continue
            for select in (report.select, *report.defaults.values()):
                _check_inputs(select, steps, views)
            reports[name] = replace(report, steps=steps, zone=zone)
        except DeclarationError as error:
            is_mining = field_in(text_of(root / f"include/reports/{name}.yaml"), "flow") == "sales_mining"
            failed[name] = BrokenReport(name, "sales_mining" if is_mining else "olap_reports", str(error))
    return reports, failed


def _steps_in(root: Path, file: str, name: str, views: Views) -> Iterator[Step]:
    fields = read_fields(root, file)
    kind = str(fields.get("kind", ""))
    if kind not in KINDS:
        problem = f"'{kind}' is not a kind of table" if kind else "missing"
        raise DeclarationError(f"{file}: kind: {problem}. {suggestion(kind, [*KINDS, VIEW])}")
    table = parse(KINDS[kind], fields, file)

    def select_in(relative: str) -> tuple[tuple[str, ...], Select]:
        select = views.expand(read_select(root, relative, file))
        return tuple(map(table_behind, select.inputs)), select

    if isinstance(table, SourceTable):
        yield Step(name, kind, file, table)
        if isinstance(table, ZipperTable):
            landed = (name, table.imported.table) if table.imported else (name,)
            yield Step(table.history or default_history(name), "history", file, table, landed)
    elif isinstance(table, FactTable):
        inputs, select = select_in(table.stream)
        for measure, formula in table.measures.items():
            parse_mysql(formula, f"{file}: measures.{measure}")
        masters = tuple(enrichment.master for enrichment in table.enrich)
        yield Step(name, kind, file, table, tuple(dict.fromkeys(inputs + masters)), select)
    elif isinstance(table, SelectTable):
        inputs, select = select_in(table.select or f"{LAYER_OF[kind]}/{name}.sql")
        yield Step(name, kind, file, table, tuple(dict.fromkeys(inputs)), select)
    elif isinstance(table, CalendarTable):
        yield Step(name, kind, file, table, table.covers)


def _check_name(step: Step, others: Mapping[str, Step], view_files: Mapping[str, list[str]]) -> None:
    if not re.fullmatch(rf"{step.layer}_\w{{1,48}}", step.table) or table_behind(step.table) != step.table:
        raise step.mistake(
            f"the name {step.table} does not fit a table of kind {step.kind}. It starts with {step.layer}_, "
            f"goes on with up to 48 letters, digits or underscores, and does not end in {CURRENT}."
        )
    if step.table in others:
        raise step.mistake(f"{step.table} is also declared in {others[step.table].file}.")
    if step.table in view_files:
        raise step.mistake(f"{step.table} is also declared in {view_files[step.table][0]}.")


def _check_flow(step: Step, settings: Settings) -> None:
    flows = [*LOAD_FLOWS, *settings.flows]
    if isinstance(table := step.declaration, SourceTable) and table.flow not in flows:
        raise step.mistake(
            f"flow: there is no flow {table.flow} that loads tables. {suggestion(table.flow, flows)} "
            f"A flow of your own goes under `flows` in {SETTINGS_FILE}."
        )


def _check_inputs(select: Select, steps: Steps, views: Views) -> None:
    stored = [*steps, *(step.table + CURRENT for step in steps.values() if keeps_changes(step.kind))]
    for one in (*select.views.values(), select):
        for name in one.inputs:
            if name not in stored:
                advice = suggestion(name, [*stored, *views.sound])
                raise DeclarationError(f"{one.file}: there is no table {name}. {advice}")


def _through(select: Select | None, table: str) -> str:
    """Names the view by which a SELECT reads a table, if there is one."""
    views = select.views.items() if select else ()
    return next((f" (through the view {name})" for name, view in views if table in map(table_behind, view.inputs)), "")


def _check_links(step: Step, steps: Steps) -> None:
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
    for select, name in ((one, table_behind(name)) for _, one in step.audits for name in one.inputs):
        if LAYERS.index(steps[name].layer) > LAYERS.index(step.layer):
            raise step.mistake(f"audits: {name}{_through(select, name)} is built later. Move the audit to that table.")
    for name in step.upstream:
        if LAYERS.index(steps[name].layer) > LAYERS.index(step.layer):
            raise step.mistake(
                f"a {step.kind} cannot read the mart {name}{_through(step.select, name)}. Make it a mart too."
            )
