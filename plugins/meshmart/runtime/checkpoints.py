"""The built-in audits of a batch before it is published, and the checkpoint that closes a layer.

A checkpoint reads what is published. It audits what changed since its last clean run, so that its cost follows the
batches. A table that is behind its inputs, because it is blocked or another run is at work, is audited once it has
caught up.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from meshmart.builds import build_for
from meshmart.builds.base import Build
from meshmart.builds.fact.audit import audit_fact, audit_fact_batch
from meshmart.builds.fact.build import FactBuild
from meshmart.builds.history.build import ZipperBuild
from meshmart.builds.history.versions import overlapping
from meshmart.builds.mart.audit import audit_totals, audit_totals_of_batch
from meshmart.builds.mart.build import SelectedBuild
from meshmart.checks.audits import AuditResult, run_audit
from meshmart.checks.gate import Result
from meshmart.checks.verdict import failed_checks, record, warning_notes
from meshmart.core.errors import BlockedError
from meshmart.core.statements import sql
from meshmart.loads.audit import audit_landing
from meshmart.loads.replacement import Replacement
from meshmart.project.audit_order import audits_of
from meshmart.project.steps import checkpoint_of
from meshmart.runtime.run import Outcome, Run, Session
from meshmart.state.ledger import Ledger, TableState, stored_columns


def audit_batch(build: Build, replacement: Replacement) -> Iterable[Result]:
    """Those that block. A zipper's versions are checked as they are computed."""
    if isinstance(build, FactBuild):
        return audit_fact_batch(build, replacement.new)
    return audit_totals_of_batch(build, replacement.new) if isinstance(build, SelectedBuild) else ()


def _built_in(build: Build, since: int, is_trusted: bool) -> Iterator[Result]:
    """`since` is the table's last batch at its last audit. Trust spares a second look at a batch of all its rows."""
    state, session = build.state, build.session
    unseen = max(since, state.last_audit) if is_trusted else since
    since, unseen = (0 if state.last_rewrite > one else one for one in (since, unseen))
    if state.last_batch <= unseen:
        stored = session.warehouse.value(sql("SELECT COUNT(*) FROM {table}", table=session.table))
        yield Result.equal("holds the rows that were audited", stored, state.audited_rows)
    if isinstance(build, ZipperBuild):
        changed = sql("SELECT * FROM {table} WHERE _batch > {since}", table=session.table, since=since)
        wrong = session.warehouse.value(
            sql("SELECT COUNT(*) FROM ({found}) AS found", found=overlapping(changed, build.table.key))
        )
        yield Result.of("versions do not overlap, and at most one is open", wrong)
    elif isinstance(build, FactBuild) and state.last_batch > unseen:
        yield from audit_fact(build, unseen)
    elif isinstance(build, SelectedBuild):
        if state.last_batch > unseen:
            yield from audit_totals(build, unseen, "block")
        yield from audit_totals(build, since, "warn")


def _declared(session: Session, states: Mapping[str, TableState]) -> Iterator[Result]:
    steps = session.run.project.steps
    for one in audits_of(session.step):
        judge = one.judge_among(steps)
        # Its own task has said so, and holds back just the tables below it.
        is_held = one.audit.severity == "block" and steps[judge].layer != "ods" and session.ledger.is_blocked(judge)
        if one.tables <= stored_columns(states).keys() and not (is_held and session.run.mode != "compare"):
            yield run_audit(session, states, one, {})


def _audit(session: Session, states: Mapping[str, TableState], audited: TableState) -> list[Result] | None:
    """None for a table that is behind."""
    table, state = session.table, states[session.table]
    # A built-in audit that has failed is run again on all rows, also if none changes.
    declared = {audit.name for audit, _ in session.step.audits}
    is_trusted = session.run.mode == "changes" and all(one.name in declared for one in audited.failed.get(table, ()))
    since = audited.used.get(table, 0) if is_trusted else 0
    if state.last_batch <= since and not session.step.audits:
        return []
    if session.step.layer == "ods":
        return [*audit_landing(session, state, since), *_declared(session, states)]
    build = build_for(session)
    if build.is_redefined or build.changed_upstream():
        return None
    return [*(_built_in(build, since, is_trusted) if state.last_batch > since else ()), *_declared(session, states)]


def audit_layer(run: Run, layer: str) -> Outcome:
    name, results = checkpoint_of(layer), list[Result]()
    with run.writing() as warehouse:
        ledger = Ledger(warehouse)
        states = ledger.states()
        audited = states.get(name) or TableState(kind="checkpoint")
        before = audited.model_copy(deep=True)
        for step in run.steps:
            if step.layer != layer or not {step.table, *step.upstream} <= stored_columns(states).keys():
                continue
            if (found := _audit(Session(run, step, warehouse), states, audited)) is not None:
                results += [replace(result, check_name=f"{step.table}: {result.check_name}") for result in found]
                audited.failed[step.table] = failed_checks(found)
                audited.used[step.table] = 0 if any(one.blocks for one in found) else states[step.table].last_batch
        blockers = [result for result in results if result.blocks]
        passed = f"{len(results)} check{'s' * (len(results) > 1)} passed" if results else "nothing new to check"
        note = "; ".join([*map(str, blockers), *warning_notes(results)]) or passed
        if run.mode == "compare" or (not results and audited == before):
            return Outcome(name, rows_out=len(blockers), note=note)
        with warehouse.transaction():
            if results:
                batch = ledger.new_batch(name, run.run_id, run.load_id)
                if blockers:
                    batch.status, batch.note = "blocked", note
                record(ledger, batch, results)
            ledger.save_state(name, audited)
    if blockers:
        remedy = (
            "Correct the source or the audit."
            if all(isinstance(result, AuditResult) for result in blockers)
            else "`meshmart verify --repair` mends what meshmart wrote."
        )
        raise BlockedError(f"{name} holds the next layers back: {note}. {remedy}")
    return Outcome(name, note=note)
