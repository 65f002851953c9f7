"""The part of a project that one test runs: its tables, their columns, and the checks that can change their rows."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from meshmart.builds.catalog import Catalog
from meshmart.core.column_types import DATE, TEXT, TIMESTAMP, Columns, sized_key
from meshmart.core.errors import DeclarationError
from meshmart.engines.stage import Stage
from meshmart.project.audit_order import audits_of
from meshmart.project.graph import Project
from meshmart.project.selects import Select, parse_mysql
from meshmart.project.steps import Step
from meshmart.project.tables import Column, SelectTable, SourceTable
from meshmart.project.unit_tests import Texts, UnitTest

GIVEN_DATES = "_given_dates"
"""A table of the business dates that the stand-ins have, which every calendar covers."""
_UNDECLARED = "If a source has a column that its declaration does not list, give its type under `columns` here."


@dataclass(frozen=True)
class Scope:
    project: Project
    tables: list[str]
    """In the order in which they run."""
    stand_ins: frozenset[str]
    """The DW and DM tables whose rows are given, and not built."""
    columns: Mapping[str, Columns]

    def stored_columns(self, table: str) -> Columns:
        """With the one that the load of a snapshot adds."""
        added = self.project.steps[table].date_column
        return self.columns[table] | ({added: DATE} if added else {})


def above(steps: Mapping[str, Step], tables: Iterable[str], stand_ins: Collection[str] = ()) -> set[str]:
    """With the tables themselves. A given history still needs its ODS table, which says how its keys compare."""
    found = list(tables)
    for table in found:
        step = steps[table]
        inputs = step.upstream[: step.kind == "history"] if table in stand_ins else step.upstream
        found += [name for name in inputs if name not in found]
    return set(found)


def _histories(steps: Mapping[str, Step], table: str) -> list[str]:
    """A zipper's checks and audits are judged as its history is built."""
    return [name for name, step in steps.items() if step.kind == "history" and step.upstream[0] == table]


def reachable(steps: Mapping[str, Step], table: str, stand_ins: Collection[str] = ()) -> set[str]:
    """The tables whose rows can matter to one, also by way of the audits that may block it or its inputs."""
    built = above(steps, [table, *_histories(steps, table)], stand_ins) - set(stand_ins)
    audits = (one for name in built for one in audits_of(steps[name]) if one.audit.severity == "block")
    audited = (name for one in audits for name in one.tables)
    return above(steps, [table, *audited], stand_ins)


def scope_of(
    project: Project,
    table: str,
    given: Mapping[str, list[Texts]],
    undeclared: Mapping[str, Columns],
    test: UnitTest,
    stage: Stage,
) -> Scope:
    """`given` has all the rows that the test gives each table."""
    stand_ins = frozenset([GIVEN_DATES, *(name for name in given if project.steps[name].layer != "ods")])
    steps = {name: _with_columns(step, undeclared, given) for name, step in project.steps.items()}
    steps = _with_calendars(steps, given, stand_ins)
    roots = [table, *_histories(steps, table), *given]
    known, tables = above(steps, roots), above(steps, roots, stand_ins)
    steps = {name: _judging(step, tables, test) for name, step in steps.items()}
    project = replace(project, steps=steps, reports={})
    catalog = Catalog(project, stage, {})
    for name, step in steps.items():
        if name in known:
            catalog.known[name] = _columns_of(catalog, step)
    return Scope(project, [name for name in steps if name in tables], stand_ins, catalog.known)


def _columns_of(catalog: Catalog, step: Step) -> Columns:
    if step.layer == "ods":
        return sized_key(step.declaration.types, step.declaration.key)
    try:
        return catalog.columns_of(step)
    except DeclarationError as error:
        raise DeclarationError(f"{error} {_UNDECLARED}" if "column" in str(error).lower() else error) from None


def _with_columns(step: Step, undeclared: Mapping[str, Columns], given: Mapping[str, list[Texts]]) -> Step:
    """Declares what a load would learn from the source."""
    table, landed = step.declaration, step.upstream[0] if step.kind == "history" else step.table
    if not isinstance(table, SourceTable):
        return step
    types = ({table.origin: TEXT} if table.origin else {}) | table.types | undeclared.get(landed, {})
    columns = dict(table.columns)
    for name, type in types.items():
        if type.kind == "date or timestamp":
            texts = [text for row in given.get(landed, ()) if (text := row.get(name))]
            type = DATE if texts and not any(re.match(r".{10}[ T]\d", text) for text in texts) else TIMESTAMP
        columns[name] = columns.get(name, Column.model_validate({})).model_copy(update={"type": type})
    return replace(step, declaration=table.model_copy(update={"columns": columns}))


def _with_calendars(steps: dict[str, Step], given: Collection[str], stand_ins: Collection[str]) -> dict[str, Step]:
    """A calendar covers the given dates, and waits for no table that is given nothing."""
    one_date = Select.of(GIVEN_DATES, parse_mysql("SELECT CAST(NULL AS DATE) AS day", GIVEN_DATES))
    declaration = SelectTable(kind="mart", date_column="day", valid=None)
    changed = {GIVEN_DATES: Step(GIVEN_DATES, "mart", "", declaration, (), one_date)}
    for name, step in steps.items():
        if step.kind == "calendar":
            fed = [covered for covered in step.upstream if above(steps, [covered], stand_ins) & set(given)]
            step = replace(step, upstream=(GIVEN_DATES, *fed))
        changed[name] = step
    return changed


def _judging(step: Step, tables: set[str], test: UnitTest) -> Step:
    """A warning changes no row, and an audit cannot judge a table that is not there."""
    table = step.declaration
    checks = tuple(check for check in table.checks if test.checks and check.severity != "warn")
    audits = tuple(
        one.audit for one in audits_of(step) if test.checks and one.audit.severity == "block" and one.tables <= tables
    )
    changes: dict[str, object] = {"checks": checks, "audits": audits}
    # Of a test's few rows, the first one that is deleted is often more than half.
    if isinstance(table, SourceTable) and not any(one.blocked for one in test.expectations):
        changes["max_shrink"] = 1
    return replace(step, declaration=table.model_copy(update=changes))
