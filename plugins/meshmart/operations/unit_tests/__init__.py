"""Unit tests: given rows go through the project's own loads and builds, and are compared with the expected rows."""

import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

from meshmart.core.errors import DeclarationError, MeshmartError, quoting
from meshmart.core.suggestions import suggestion
from meshmart.engines.local_stage import LocalStage
from meshmart.operations.unit_tests.difference import difference
from meshmart.operations.unit_tests.filling import identity_of
from meshmart.operations.unit_tests.sandbox import Sandbox
from meshmart.operations.unit_tests.scenario import Scenario, Turn, scenario_of, why_missing
from meshmart.operations.unit_tests.values import Row
from meshmart.project.graph import TABLES_FOLDER, Project
from meshmart.project.unit_tests import read_unit_tests, unit_test_files

_TURNS_A_PROCESS = 20
"""Fewer do not pay for its imports."""
_MOST_PROCESSES = 8


@dataclass(frozen=True)
class Suite:
    scenarios: list[Scenario]
    mistakes: list[str]
    """Each names its file. The tests that have one are left out."""


def _chosen_files(project: Project, tables: Collection[str]) -> dict[str, str]:
    """Either name of a zipper stands for both."""
    files, chosen = unit_test_files(project.root), dict[str, str]()
    for name in tables:
        if name not in (known := [*project.tables, *project.views, *files.values()]):
            raise MeshmartError(f"There is no table {name}. {suggestion(name, set(known))}")
        declared_in = project.tables[name].file if name in project.tables else None
        names = {name, *(other for other, one in project.tables.items() if one.file == declared_in)}
        if not (own := {file: table for file, table in files.items() if table in names}):
            raise MeshmartError(f"{name} has no unit tests. Write them in {TABLES_FOLDER}/{name}.test.yaml.")
        chosen |= own
    return chosen if tables else files


def read_suite(project: Project, tables: Collection[str] = (), named: str = "") -> Suite:
    """The tests of some tables or of all, whose names contain `named`."""
    scenarios, mistakes = list[Scenario](), list[str]()
    with LocalStage.open(project.settings.stage_memory) as stage:
        for file, table in _chosen_files(project, tables).items():
            try:
                if table not in project.steps and table not in project.views:
                    raise DeclarationError(f"{file}: its name says what it tests, but {why_missing(project, table)}")
                tests = read_unit_tests(project.root, file)
            except DeclarationError as error:
                mistakes.append(str(error))
                continue
            for number, test in enumerate(tests.tests):
                try:
                    if named.casefold() in test.name.casefold():
                        scenarios.append(scenario_of(project, table, file, tests, number, stage))
                except DeclarationError as error:
                    mistakes.append(str(error))
    return Suite(scenarios, list(dict.fromkeys(mistakes)))


def failures_of(scenarios: Sequence[Scenario]) -> Iterator[list[str]]:
    """What is wrong in each test, in their order."""
    turns = sum(len(scenario.turns) for scenario in scenarios)
    processes = min(os.cpu_count() or 1, _MOST_PROCESSES, len(scenarios), turns // _TURNS_A_PROCESS)
    if processes < 2:
        yield from map(_failures, scenarios)
        return
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        yield from pool.map(_failures, scenarios)


def _failures(scenario: Scenario) -> list[str]:
    """Runs a test, up to the first day that goes wrong. Empty if it passes."""
    with Sandbox.open(scenario.scope) as sandbox:
        for turn in scenario.turns:
            try:
                # Its rows are invented, so errors may quote them.
                with quoting(is_allowed=True):
                    lines = list(_compared(scenario, turn, sandbox, sandbox.run(turn)))
            except MeshmartError as error:
                lines = [str(error)]
            if lines:
                return [f"{turn.label}:", *_indented(lines)] if turn.label else lines
    return []


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _compared(scenario: Scenario, turn: Turn, sandbox: Sandbox, blocked: dict[str, str]) -> Iterator[str]:
    project, expected = scenario.scope.project, turn.expected
    if problems := list(_blocking(project, expected.blocked, blocked)):
        yield from problems
        return
    step = project.steps[scenario.table]
    key = [*identity_of(step), *["start_date"] * (step.kind == "history"), *["dt"] * (step.kind == "snapshot")]
    differences: list[str] = []
    for rows, allows_others in ((expected.rows, False), (expected.among_rows, True)):
        if rows is not None:
            differences += difference(rows, sandbox.rows(step.table), key, project.clock, allows_others)
    yield from differences
    # Rows that go to quarantine unforeseen could make a test pass for the wrong reason.
    foreseen = {project.steps[name].file for one in scenario.turns for name in one.expected.quarantined}
    wanted = dict[str, list[Row]]()
    if differences or turn is scenario.turns[-1]:
        tables = {project.steps[name].file: name for name in reversed(scenario.scope.tables)}
        wanted = {name: [] for file, name in tables.items() if file not in foreseen}
    wanted |= expected.quarantined
    held = sandbox.quarantined() if wanted else {}
    for table, rows in wanted.items():
        owner = project.steps[table]
        if lines := difference(rows, held.get(owner.file, []), owner.declaration.key, project.clock):
            yield from [f"in the quarantine of {table}:", *_indented(lines)]


def _blocking(project: Project, expected: dict[str, str], blocked: dict[str, str]) -> Iterator[str]:
    reasons = {project.steps[table].file: reason for table, reason in blocked.items()}
    for table, part in expected.items():
        if (reason := reasons.get(project.steps[table].file)) is None:
            yield f"{table} was expected to be blocked, and was not"
        elif part not in reason:
            yield f"{table} was expected to be blocked for '{part}', and was blocked for: {reason}"
    for table, reason in blocked.items():
        if all(project.steps[name].file != project.steps[table].file for name in expected):
            yield f"{table} was blocked: {reason}"
            yield f"To expect that, add `blocked: {table}`. To waive a guard, add `accept: {table}` to the day."
