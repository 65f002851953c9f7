"""Holds a test against the project, and works out what each of its runs reads and is expected to leave."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from meshmart.core.errors import DeclarationError
from meshmart.core.suggestions import suggestion
from meshmart.engines.stage import Stage
from meshmart.operations.unit_tests.filling import Filler, as_history, identity_of, with_derived
from meshmart.operations.unit_tests.scope import GIVEN_DATES, Scope, reachable, scope_of
from meshmart.operations.unit_tests.stored_views import with_stored_views
from meshmart.operations.unit_tests.values import Row, UnreadableError, Value, fitting, typed
from meshmart.project.graph import Project
from meshmart.project.steps import table_behind
from meshmart.project.tables import ROW_KEY, SURE_SPAN
from meshmart.project.unit_tests import Day, Expectations, Texts, UnitTests

REASON = "_reason"
_ANY_DAY = date(2000, 1, 1)
_ZERO_DATE = re.compile(r"0000-00-00( 00:00:00)?")


@dataclass(frozen=True)
class Expected:
    rows: list[Row] | None
    among_rows: list[Row] | None
    quarantined: dict[str, list[Row]]
    blocked: dict[str, str]


@dataclass(frozen=True)
class Turn:
    """One run."""

    day: date
    label: str
    rows: dict[str, list[Row]]
    """What each ODS table reads, and what each stand-in holds."""
    accept: frozenset[str]
    expected: Expected


@dataclass(frozen=True)
class Scenario:
    table: str
    name: str
    scope: Scope
    turns: list[Turn]


@dataclass(frozen=True)
class _Change:
    """What one `given` or `deleted` does to one table."""

    place: str
    table: str
    rows: Sequence[Texts]
    run: int | None
    """The position of its day. None for rows that are there from the start."""
    is_deletion: bool = False


def scenario_of(project: Project, table: str, file: str, tests: UnitTests, number: int, stage: Stage) -> Scenario:
    """Raises DeclarationError for whatever would keep the test from meaning what it says."""
    return _Reading(project, table, file, tests, number, stage).scenario()


def why_missing(project: Project, name: str) -> str:
    """Of a name that has no step."""
    problems = {table: one.problem for table, one in project.broken.items()} | project.declared_views.broken
    if name in problems:
        return f"{name} is held back by {problems[name]}"
    if name in project.views:
        return f"the view {name} is given no rows. Name a table that it reads."
    return f"there is no table {name}. {suggestion(name, [*project.steps, *project.views])}"


class _Reading:
    def __init__(self, project: Project, table: str, file: str, tests: UnitTests, number: int, stage: Stage) -> None:
        self.test, self.place = tests.tests[number], f"tests.{number}"
        named = {table, *tests.given, *self.test.given, *(name for day in self.test.days for name in day.given)}
        project = with_stored_views(project, named)
        self.project, self.table, self.file, self.clock = project, table, file, project.clock
        self._stated_rows: dict[str, list[Row]] = {}
        self.allows_bad_values = any(one.quarantined or one.blocked for one in self.test.expectations)
        self.changes = self._used(list(self._changes(tests)))
        self._verify_columns(tests)
        defaults = {
            self._table(f"defaults.{name}", name): row
            for name, row in tests.defaults.items()
            if name not in project.views
        }
        given: dict[str, list[Texts]] = {}
        for change in self.changes:
            given.setdefault(change.table, [defaults.get(change.table, {})]).extend(change.rows)
        try:
            self.scope = scope_of(project, table, given, tests.columns, self.test, stage)
        except DeclarationError as error:
            raise DeclarationError(f"{file}: {error}") from None
        self.steps = self.scope.project.steps
        self.defaults = {
            name: self._given(f"defaults.{name}", name, row) for name, row in defaults.items() if name in given
        }

    def _mistake(self, place: str, problem: object) -> DeclarationError:
        return DeclarationError(f"{self.file}: {place}: {problem}" + "." * (str(problem)[-1] not in ".?"))

    def _table(self, place: str, name: str, among: Collection[str] | None = None) -> str:
        table = table_behind(name)
        if table not in self.project.steps:
            raise self._mistake(place, why_missing(self.project, table))
        if among is not None and table not in among:
            raise self._mistake(place, f"this test does not build {table}. Choose from: {', '.join(among)}")
        return table

    def _changes(self, tests: UnitTests) -> Iterator[_Change]:
        parts: list[tuple[str, Mapping[str, Sequence[Texts]], int | None]]
        parts = [("given", tests.given, None), (f"{self.place}.given", self.test.given, None)]
        for at, day in enumerate(self.test.days):
            place = f"{self.place}.days.{at}"
            parts += [(f"{place}.deleted", day.deleted, at), (f"{place}.given", day.given, at)]
        for place, tables, run in parts:
            for name, rows in tables.items():
                table = self._table(f"{place}.{name}", name)
                yield _Change(f"{place}.{name}", table, rows, run, place.endswith("deleted"))

    def _used(self, changes: list[_Change]) -> list[_Change]:
        """Rows for all tests may be of no use to one. A test's own have to reach its table."""
        steps = self.project.steps
        stand_ins = {one.table for one in changes if steps[one.table].layer != "ods"}
        feeding, used = reachable(steps, self.table), reachable(steps, self.table, stand_ins)
        used -= {steps[name].upstream[0] for name in stand_ins if steps[name].kind == "history"} - {
            name for table in used - stand_ins for name in steps[table].upstream
        }
        for one in changes:
            if one.table == self.table and one.table in stand_ins:
                raise self._mistake(one.place, "this is the table under test. Give rows to the tables that it reads")
            if one.table not in feeding:
                inputs = sorted(feeding - ({self.table} if steps[self.table].layer != "ods" else set()))
                raise self._mistake(one.place, f"{self.table} is not built from it. {suggestion(one.table, inputs)}")
            if one.table not in used and one.place.startswith("tests"):
                raise self._mistake(one.place, "the table that is built from it is given too. Keep one of the two")
        return [one for one in changes if one.table in used]

    def _verify_columns(self, tests: UnitTests) -> None:
        for name, columns in tests.columns.items():
            step = self.project.steps[self._table(f"columns.{name}", name)]
            if step.layer != "ods" or step.table != name:
                raise self._mistake(f"columns.{name}", "only an ODS table has undeclared columns. Name that table")
            for column in columns.keys() & step.declaration.types.keys():
                if step.declaration.types[column].kind != "date or timestamp":
                    raise self._mistake(f"columns.{name}.{column}", f"{step.file} declares it. Remove it here")

    def _value(self, place: str, table: str, name: str, text: str | None, is_stored: bool, is_lenient: bool) -> Value:
        step, columns = self.steps[table], self.scope.columns[table] if is_stored else self.scope.stored_columns(table)
        if name not in columns or name in SURE_SPAN:
            advice = suggestion(name, columns.keys() - set(SURE_SPAN))
            for other in self.scope.tables if step.kind == "zipper" else ():
                if self.steps[other].file == step.file and name in self.scope.columns[other]:
                    advice = f"The versions are in {other}, whose tests go in {other}.test.yaml."
            if step.layer == "ods" and is_stored:
                advice += f" If the source has it, declare it in {step.file}, or under `columns` here."
            raise self._mistake(place, f"{table} has no column {name}. {advice}")
        try:
            value = typed(text, columns[name], self.clock)
            return fitting(value, columns[name]) if is_stored else value
        except ValueError as error:
            is_from_source = is_stored and step.layer == "ods" and isinstance(error, UnreadableError)
            is_zero = is_from_source and columns[name].is_time and _ZERO_DATE.fullmatch(text or "")
            if is_zero or (is_lenient and isinstance(error, UnreadableError)):
                return text
            meant = ", or expect its row under `quarantined`" * is_from_source
            raise self._mistake(f"{place}.{name}", f"{error}{meant}") from None

    def _given(self, place: str, table: str, row: Texts) -> Row:
        step = self.steps[table]
        if ROW_KEY in row and step.layer == "ods" and getattr(step.declaration, "keyless", False):
            raise self._mistake(place, f"{ROW_KEY} is made by the load. Remove it")
        is_lenient = self.allows_bad_values and step.layer == "ods"
        return {name: self._value(place, table, name, text, True, is_lenient) for name, text in row.items()}

    def _wanted(self, place: str, table: str, rows: Sequence[Texts] | None, is_bad: bool = False) -> list[Row] | None:
        if rows is None:
            return None

        def value(at: int, name: str, text: str | None) -> Value:
            is_reason = is_bad and name == REASON
            return text if is_reason else self._value(f"{place}.{at}", table, name, text, False, is_bad)

        wanted = [{name: value(at, name, text) for name, text in row.items()} for at, row in enumerate(rows)]
        for at, row in enumerate(wanted):
            for name in sorted(row.keys() ^ wanted[0].keys()):
                raise self._mistake(f"{place}.{at}", f"only some of the rows have {name}. Give it in all, or in none")
        return wanted

    def _expected(self, place: str, written: Expectations) -> Expected:
        built = [name for name in self.scope.tables if name not in self.scope.stand_ins]
        quarantined = {}
        for name, rows in written.quarantined.items():
            table = self._table(here := f"{place}.quarantined.{name}", name, built)
            quarantined[table] = self._wanted(here, table, rows, is_bad=True) or []
        return Expected(
            self._wanted(f"{place}.expect", self.table, written.expect),
            self._wanted(f"{place}.contains", self.table, written.contains),
            quarantined,
            {self._table(f"{place}.blocked", name, built): reason for name, reason in written.blocked.items()},
        )

    def _apply(self, change: _Change, before: list[Row], day: date, filler: Filler) -> list[Row]:
        """Rows of one `given` that share a key all stay, so that a test can bring duplicates."""
        step, columns = self.steps[change.table], self.scope.columns[change.table]
        rows = [self._given(f"{change.place}.{at}", change.table, row) for at, row in enumerate(change.rows)]
        if change.is_deletion:
            for at, row in enumerate(rows):
                kept = [old for old in before if any(old.get(name) != value for name, value in row.items())]
                if len(kept) == len(before):
                    raise self._mistake(f"{change.place}.{at}", f"no such row is there on {day}. Give it earlier")
                before = kept
            return before
        key, added = identity_of(step), list[Row]()
        earlier = {tuple(old[name] for name in key): old for old in before} if key else {}
        for row in rows:
            new = with_derived(step, self.defaults.get(change.table, {}) | row, columns, self.clock)
            if new.keys() >= set(key) and (old := earlier.get(tuple(new[name] for name in key))):
                added.append(old | with_derived(step, row, columns, self.clock) | {name: old[name] for name in key})
            else:
                added.append(filler.filled(new, day))
        replaced = {tuple(row[name] for name in key) for row in added} if key else set()
        return [old for old in before if tuple(old[name] for name in key) not in replaced] + added

    def _stated(self, table: str) -> list[Row]:
        """All rows that the test gives a table, on any day."""
        if table not in self._stated_rows:
            changes = (one for one in self.changes if one.table == table)
            self._stated_rows[table] = [
                self._given(f"{one.place}.{at}", table, row) for one in changes for at, row in enumerate(one.rows)
            ]
        return self._stated_rows[table]

    def _rows_of(self, table: str, days: Sequence[date], run: int) -> list[Row]:
        """The source on a day holds what all the days before it brought, whenever those are loaded."""
        step, rows, before = self.steps[table], list[Row](), list[Row]()
        filler = Filler(step, self.scope.columns[table], self._stated(table), self.clock)
        sends_changes = step.layer == "ods" and getattr(step.declaration, "exports", "") == "changes"
        changes = (one for one in self.changes if one.table == table)
        for one in sorted(changes, key=lambda one: (date.min, 0) if one.run is None else (days[one.run], one.run)):
            day = min(days) if one.run is None else days[one.run]
            if one.is_deletion and sends_changes:
                raise self._mistake(one.place, f"{step.file} has `exports: changes`, which delete nothing. Remove this")
            if (day, one.run or 0) <= (days[run], run):
                rows = self._apply(one, rows, day, filler)
                before = rows if day < days[run] else before
        if sends_changes:
            old = set(map(id, before))
            return [row for row in rows if id(row) not in old]
        if step.kind == "history":
            if any(row["valid_from"] is None for row in rows):
                raise self._mistake(self.place, f"a version of {table} has null as its start. Leave that column out")
            return as_history(self.scope.project, step, rows, self.scope.columns[table])
        return rows

    def _latest_day(self) -> date:
        values: Iterable[Value] = (
            value for one in self.changes for row in self._stated(one.table) for value in row.values()
        )
        days = (self.clock.day_of(one) if isinstance(one, datetime) else one for one in values if isinstance(one, date))
        return max((day for day in days if 1900 < day.year < 9000), default=_ANY_DAY)

    def scenario(self) -> Scenario:
        test, scope, turns = self.test, self.scope, list[Turn]()
        runs = test.days or (Day(day=self._latest_day()),)
        days = [run.day for run in runs]
        fed = [name for name in scope.tables if name in scope.stand_ins or self.steps[name].layer == "ods"]
        for at, run in enumerate(runs):
            place, is_end = f"{self.place}.days.{at}", at == len(runs) - 1 and test.expects_anything
            rows = {name: self._rows_of(name, days, at) for name in fed}
            dated = ((name, self.steps[name].date_column) for name in fed if name in scope.stand_ins)
            dates = [{"day": row[column]} for name, column in dated if column for row in rows[name]]
            turns.append(
                Turn(
                    run.day,
                    f"after {run.day}" * bool(test.days) + f" (days.{at})" * (days.count(run.day) > 1),
                    rows | {GIVEN_DATES: dates},
                    frozenset(self._table(f"{place}.accept", name, scope.tables) for name in run.accept),
                    self._expected(self.place, test) if is_end else self._expected(place, run),
                )
            )
        return Scenario(self.table, test.name, scope, turns)
