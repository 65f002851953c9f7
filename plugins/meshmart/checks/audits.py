"""Runs declared audits, on published tables or on those that a batch would leave."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from meshmart.checks.draft import Draft, has_star, over_drafts
from meshmart.checks.gate import Result
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import over, sql
from meshmart.engines.base import Row
from meshmart.project.audit_order import DeclaredAudit, judged_by
from meshmart.project.graph import Project
from meshmart.project.key_joins import KeyJoins
from meshmart.project.privacy import MASK, outputs_of, personal_columns
from meshmart.project.readable import readable
from meshmart.project.selects import Select
from meshmart.project.steps import table_behind
from meshmart.project.tables import SURE_SPAN
from meshmart.state.session import Session
from meshmart.state.tables import TableState, stored_columns
from meshmart.state.wrong_rows import KEPT_ROWS, LONGEST_VALUE, WrongRows, marks_of

DraftOf = Callable[[str], Draft | None]
"""Takes the name of a table or view. None says that it is read as published."""


@dataclass(frozen=True)
class AuditResult(Result):
    """Of a declared audit."""


def judge_audits(session: Session, draft_of: DraftOf = lambda name: None) -> list[Result]:
    """The blocking audits that stand between this step's batch and its readers."""
    project, results = session.project, list[Result]()
    audits = judged_by(project.steps, session.table)
    states = session.ledger.shared_states() if audits else {}
    for one in audits:
        is_own = one.owner == session.table
        if unbuilt := sorted(one.tables - {session.table} - stored_columns(states).keys()):
            if is_own:
                raise MeshmartError(
                    f'{session.table} waits: its audit "{one.audit.name}" reads {unbuilt[0]}, which has not been '
                    f"built. Run that task first, in {' or '.join(sorted(project.flows_of[unbuilt[0]]))}."
                )
            continue
        drafts = {name: draft for name in set(one.select.inputs) if (draft := draft_of(name))}
        result = run_audit(session, states, one, drafts)
        results.append(result if is_own else replace(result, check_name=f"{one.owner}: {result.check_name}"))
    return results


def run_audit(
    session: Session, states: Mapping[str, TableState], one: DeclaredAudit, drafts: Mapping[str, Draft]
) -> Result:
    steps, warehouse = session.project.steps, session.warehouse
    select = KeyJoins(steps, states).of_query(_with_named_columns(one.select))
    drafts = dict(drafts)
    for name in select.inputs:
        if steps[table_behind(name)].layer != "ods" and (name in drafts or has_star(select)):
            # A star does not stand for meshmart's own columns.
            draft = drafts.get(name) or Draft(states[name].columns, sql("SELECT * FROM {name}", name=name))
            columns = {c: type for c, type in draft.columns.items() if c not in (*SURE_SPAN, "_batch")}
            drafts[name] = replace(draft, columns=columns)
    known = readable(select.inputs, steps, stored_columns(states)) | {name: one.columns for name, one in drafts.items()}
    select = select.typed(known, session.clock.zone, "shown")
    found = over_drafts(warehouse, select, drafts)
    if not (wrong := warehouse.value(over(sql("SELECT COUNT(*) FROM found"), found=found))):
        return AuditResult(one.audit.name, one.audit.severity, "passed", 0)
    names, rows = warehouse.query(over(sql("SELECT * FROM found LIMIT {n}", n=KEPT_ROWS), found=found))
    sample = _masked(session.project, one, names, rows)
    behind = [table for table in sorted(one.tables - {session.table}) if _is_behind(session, states, table)]
    detail = f"it may pass once {' and '.join(behind)} can catch up" if behind else ""
    return AuditResult(one.audit.name, one.audit.severity, "failed", 0, wrong, detail, sample.model_dump_json())


def _is_behind(session: Session, states: Mapping[str, TableState], table: str) -> bool:
    upstream, used = session.project.steps[table].upstream, states[table].used
    return any(name in states and states[name].last_batch > used.get(name, 0) for name in upstream)


def _with_named_columns(select: Select) -> Select:
    """Each engine has its own heading for an expression, made from the SQL that it was sent."""
    tree = select.written.copy()
    for number, output in enumerate(list(tree.selects), 1):
        if not output.is_star and not isinstance(output, exp.Alias | exp.Column):
            output.replace(exp.alias_(output.copy(), f"column_{number}"))
    return Select.of(select.file, tree)


def _masked(project: Project, one: DeclaredAudit, names: list[str], rows: Iterable[Row]) -> WrongRows:
    hidden = outputs_of(project, one.select).hidden_places(names)
    shown = [
        [
            None if value is None else MASK if at in hidden else str(value)[:LONGEST_VALUE]
            for at, value in enumerate(row)
        ]
        for row in rows
    ]
    marks = marks_of(one.tables, personal_columns(project))
    return WrongRows(columns=names, rows=shown, tables=sorted(one.tables), marks=marks)
