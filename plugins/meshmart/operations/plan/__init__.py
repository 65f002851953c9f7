"""What a run of the project would do to DW and DM, from ODS as it stands. The source is not read."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from meshmart.builds.catalog import Catalog
from meshmart.checks.expectations import verify_checks
from meshmart.core.errors import BlockedError, MeshmartError, UnreachableError, quoting
from meshmart.core.statements import Staged
from meshmart.engines import Warehouse
from meshmart.loads.drift import declared_sources
from meshmart.loads.reshaping import stored_names
from meshmart.operations.plan.differences import Difference, column_changes
from meshmart.operations.plan.findings import failing_checks, held_rows, quarantine_changes
from meshmart.operations.plan.model import Cause, ColumnChanges, Plan, ReportPlan, TablePlan
from meshmart.operations.plan.rehearsal import Rehearsal
from meshmart.project.amounts import amounts_of, has_subtotals
from meshmart.project.audit_order import audits_of, judged_by
from meshmart.project.privacy import may_quote_task, relations
from meshmart.project.steps import Step
from meshmart.runtime.edits import Edit, edits_of, landing_columns
from meshmart.runtime.preflight import report_mistakes
from meshmart.runtime.run import Run
from meshmart.runtime.runner import perform
from meshmart.state.declared import last_declared
from meshmart.state.inventory import undeclared_tables
from meshmart.state.ledger import Ledger
from meshmart.state.tables import LoadState, TableState, landings_of, stored_columns
from meshmart.state.target import Target


def plan(run: Run, examples: int = 3, on_begin: Callable[[str], None] = lambda task: None) -> Plan:
    with run.engine.snapshot() as snapshot:
        run.require_whole(snapshot)
        planner = _Planner(run, Rehearsal(snapshot), examples)
        for task in run.project.tasks:
            on_begin(task)
            planner.take(task)
        return planner.result()


@dataclass(frozen=True)
class _Rehearsed(Target):
    """Every session is on the rehearsal."""

    rehearsal: Rehearsal = field(kw_only=True)

    @property
    def is_production(self) -> bool:
        return False

    @contextmanager
    def writing(self) -> Iterator[Warehouse]:
        yield self.rehearsal


class _Planner:
    def __init__(self, run: Run, rehearsal: Rehearsal, examples: int) -> None:
        self.run, self.project, self.rehearsal, self.examples = run, run.project, rehearsal, examples
        self.before, self.edits = Ledger(rehearsal).states(), edits_of(run.project, rehearsal)
        self.catalog = Catalog(run.project, rehearsal.stage.local, stored_columns(self.before))
        self.tables = {table: TablePlan(table=table) for table in run.project.tables}
        self.errors: list[str] = []
        self.unpredicted = set[str]()
        """Tables whose inputs would first get columns from the source. Their SQL is checked, and not run."""

    def take(self, task: str) -> None:
        if layer := self.project.checkpoints.get(task):
            return self._checkpoint(task, layer)
        found, step = self.tables[task], self.project.steps.get(task)
        if not step:
            broken = self.project.broken[task]
            found.error, found.held_back_by = (broken.problem, None) if broken.is_cause else (None, broken.cause)
            return None
        found.causes, found.awaits = list(self._causes(step)), self._awaited(step, step.upstream)
        if found.held_back_by:
            return None
        try:
            with quoting(may_quote_task(self.project, task)), self.run.engine.answering():
                self._table(step, found)
        except UnreachableError:
            raise
        except MeshmartError as error:
            # A blocked batch's checks say why.
            found.error = None if isinstance(error, BlockedError) and found.fails else str(error)
            self._hold_back(task)
        self.rehearsal.tidy()

    def _hold_back(self, task: str) -> None:
        for below in filter(None, map(self.tables.get, self.project.below(task))):
            below.held_back_by = below.held_back_by or task

    def _awaited(self, step: Step, inputs: Iterable[str]) -> list[str]:
        if step.layer == "ods":
            return [step.table] if self.edits.get(step.table, Edit(redefines=False)).redefines else []
        return sorted({name for table in inputs for name in self.tables[table].awaits})

    def _causes(self, step: Step) -> Iterator[Cause]:
        if edit := self.edits.get(step.table):
            yield Cause(kind="new" if edit.is_new else "edited" if edit.fields else "redefined", of=[*edit.fields])
        if above := [name for name in step.upstream if self._passes_on(name)]:
            yield Cause(kind="below", of=above)
        if (state := self.before.get(step.table)) and state.columns:
            behind = [name for name, used in state.used.items() if self._stored(name).last_batch > used]
            if behind or None in Ledger(self.rehearsal).days(step.table).values():
                yield Cause(kind="pending", of=behind)

    def _stored(self, table: str) -> TableState:
        return self.before.get(table) or TableState()

    def _passes_on(self, table: str) -> bool:
        found, edit = self.tables[table], self.edits.get(table)
        is_below = any(cause.kind == "below" for cause in found.causes)
        return found.has_other_rows or bool(found.awaits or (edit and edit.redefines)) or (is_below and not found.rows)

    def _table(self, step: Step, found: TablePlan) -> None:
        table, before = step.table, self._stored(step.table)
        read = {*step.upstream, *(name for one in judged_by(self.project.steps, table) for name in one.tables)}
        if step.layer == "ods":
            if not found.awaits:
                return
            state = before.as_type(LoadState)
            columns = landing_columns(step, state)
            if state.last_batch:
                stored_names(step, state, dict.fromkeys(columns, "") | declared_sources(step.declaration))
            if columns != before.columns:
                self.unpredicted.add(table)
        elif read & self.unpredicted:
            self.unpredicted.add(table)
            found.awaits = self._awaited(step, read)
            columns = self.catalog.columns_of(step)
        else:
            return self._rehearse(step, found)
        self.catalog.known[table], found.columns = columns, column_changes(before.columns, columns)
        verify_checks(step, columns)

    def _perform(self, task: str, selected: frozenset[str] | None = None) -> None:
        target = _Rehearsed(self.project, self.run.connections, rehearsal=self.rehearsal)
        perform(target, replace(self.run, selected=selected, records_restatements=False), task)

    def _rehearse(self, step: Step, found: TablePlan) -> None:
        table, rehearsal, hides = step.table, self.rehearsal, relations(self.project)[step.table].hides
        before, held = self._stored(table), held_rows(rehearsal, table)
        try:
            self._perform(table)
        except BlockedError:
            found.columns = column_changes(before.columns, self.catalog.columns_of(step))
            self._note_findings(found, held)
            raise
        self._note_findings(found, held)
        if not found.causes and table not in rehearsal.written:
            return
        after = Ledger(rehearsal).stored_state(table)
        assert after is not None
        self.catalog.known[table], found.columns = after.columns, column_changes(before.columns, after.columns)
        difference, hidden = Difference(rehearsal, table, before, after), {*filter(hides, after.columns)}
        found.rows = difference.rows(hidden | self._hidden_before(table), hidden, self.examples)
        if table in rehearsal.written and not has_subtotals(self.project, table, self.catalog.known):
            amounts = amounts_of(self.project, table, self.catalog.known)
            found.amounts = difference.amounts(
                [one for one in amounts if one not in {*hidden, *(before.personal or ())}]
            )

    def _note_findings(self, found: TablePlan, held: Staged) -> None:
        hides = relations(self.project)[found.table].hides
        found.checks = list(failing_checks(self.rehearsal, found.table, self.examples))
        found.quarantine = quarantine_changes(self.rehearsal, found.table, held, hides, self.examples)

    def _hidden_before(self, table: str) -> set[str]:
        """The stored values are those of the former declaration, which only the state knows about."""
        state, marks = self._stored(table), relations(self.project)
        has_new_marks = any(
            name not in marks or not marks[name].personal <= {*(self._stored(name).personal or ())}
            for name in landings_of(table, self.before)
        )
        declared = last_declared(state)
        return {*(state.columns if has_new_marks or not declared else declared.hidden)}

    def _checkpoint(self, task: str, layer: str) -> None:
        if any(one.held_back_by in self.project.checkpoints for one in self.tables.values()):
            return
        judged = frozenset(
            table
            for table, step in self.project.steps.items()
            if not self.unpredicted.intersection([table], *(one.tables for one in audits_of(step)))
        )
        try:
            with quoting(may_quote_task(self.project, task)), self.run.engine.answering():
                self._perform(task, judged if self.unpredicted else None)
        except UnreachableError:
            raise
        except MeshmartError as error:
            self.errors += [] if isinstance(error, BlockedError) else [f"{task}: {error}"]
            self._hold_back(task)
        standing = self._stored(task).failed
        for check in failing_checks(self.rehearsal, task, self.examples):
            table, _, check.name = check.name.partition(": ")
            found, is_known = self.tables[table], any(one.name == check.name for one in standing.get(table, ()))
            if check.effect == "block" or found.causes or not is_known:
                found.checks.append(check)

    def _reports(self) -> Iterator[ReportPlan]:
        for name, broken in self.project.broken_reports.items():
            if not broken.cause:
                yield ReportPlan(report=name, error=broken.problem)
        changing = {table for table, one in self.tables.items() if one.has_other_rows or one.awaits}
        reshaped = {table for table, one in self.tables.items() if one.columns != ColumnChanges()}
        for name, report in self.project.reports.items():
            if reads := sorted(report.tables & changing):
                mistakes = report_mistakes(self.catalog, report) if report.tables & reshaped else ()
                yield ReportPlan(report=name, reads=reads, error=next(map(str, mistakes), None))

    def result(self) -> Plan:
        affected = [
            one
            for one in self.tables.values()
            if one.causes or one.checks or one.changes or one.error or one.table in self.project.broken
        ]
        gone = undeclared_tables(self.project, self.rehearsal.snapshot)
        affected += [TablePlan(table=one.name, causes=[Cause(kind="gone")]) for one in gone]
        errors = [*self.errors, *self.project.declared_views.broken.values()]
        told = {one.error for one in affected}
        return Plan(tables=affected, reports=list(self._reports()), errors=[one for one in errors if one not in told])
