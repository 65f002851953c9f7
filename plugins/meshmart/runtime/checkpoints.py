"""The checkpoint that closes a layer.

It reads what is published. It audits what changed since its last clean run, so that its cost follows the
batches. A table that is behind its inputs, because it is blocked or another run is at work, is audited once it has
caught up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from meshmart.builds.base import Build
from meshmart.builds.registry import build_for
from meshmart.checks.audits import AuditResult, run_audit
from meshmart.checks.gate import Result
from meshmart.checks.verdict import failed_checks, record, warning_notes
from meshmart.core.errors import BlockedError, DeclarationError
from meshmart.core.statements import sql
from meshmart.engines import Warehouse
from meshmart.loads.audit import audit_landing
from meshmart.project.audit_order import audits_of
from meshmart.project.steps import checkpoint_of
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.session import Outcome, Session
from meshmart.state.tables import LoadState, TableState, stored_columns
from meshmart.state.target import Target


def _built_in(build: Build, since: int, is_trusted: bool) -> Iterator[Result]:
    """`since` is the table's last batch at its last audit. Trust spares a second look at a batch of all its rows."""
    state, session = build.state, build.session
    trusted = max(since, state.last_audit) if is_trusted else since
    since, trusted = (0 if state.last_rewrite > one else one for one in (since, trusted))
    if state.last_batch <= trusted:
        stored = session.warehouse.value(sql("SELECT COUNT(*) FROM {table}", table=session.table))
        yield Result.equal("holds the rows that were audited", stored, state.audited_rows)
    yield from build.audit_published(since, trusted)


def _declared(session: Session, states: Mapping[str, TableState], judges_all: bool) -> Iterator[Result]:
    steps = session.project.steps
    for one in audits_of(session.step):
        judge = one.judge_among(steps)
        # Its own task has said so, and holds back just the tables below it.
        is_held = one.audit.severity == "block" and steps[judge].layer != "ods" and session.ledger.is_blocked(judge)
        if one.tables <= stored_columns(states).keys() and not (is_held and not judges_all):
            try:
                yield run_audit(session, states, one, {})
            except DeclarationError as error:
                # If it is a blocking one, its own table's step refuses every batch. The rest of the layer is sound.
                yield AuditResult(f"{one.audit.name} ({str(error).rstrip('.')})", "warn", "failed", 0)


def _audit(
    session: Session, states: Mapping[str, TableState], audited: TableState, judges_all: bool
) -> list[Result] | None:
    """None for a table that is behind."""
    table, state = session.table, states[session.table]
    # A built-in audit that has failed is run again on all rows, also if none changes.
    declared = {audit.name for audit, _ in session.step.audits}
    is_trusted = not session.request.full_refresh and all(one.name in declared for one in audited.failed.get(table, ()))
    since = audited.used.get(table, 0) if is_trusted else 0
    if state.last_batch <= since and not session.step.audits:
        return []
    if session.step.layer == "ods":
        return [*audit_landing(session, state.as_type(LoadState), since), *_declared(session, states, judges_all)]
    build = build_for(session)
    if build.is_redefined or build.changed_upstream():
        return None
    return [
        *(_built_in(build, since, is_trusted) if state.last_batch > since else ()),
        *_declared(session, states, judges_all),
    ]


def _audit_tables(
    target: Target, request: Request, warehouse: Warehouse, layer: str, judges_all: bool
) -> tuple[list[Result], TableState | None]:
    """The results, and the checkpoint's state if that has changed."""
    states, results = Ledger(warehouse).states(), list[Result]()
    before = states.get(checkpoint_of(layer)) or TableState(kind="checkpoint")
    audited = before.model_copy(deep=True)
    for step in request.judged(target.project):
        if step.layer != layer or not {step.table, *step.upstream} <= stored_columns(states).keys():
            continue
        session = Session(target.project, request, step, warehouse)
        if (found := _audit(session, states, audited, judges_all)) is not None:
            results += [replace(result, check_name=f"{step.table}: {result.check_name}") for result in found]
            audited.failed[step.table] = failed_checks(found)
            audited.used[step.table] = 0 if any(one.blocks for one in found) else states[step.table].last_batch
    return results, audited if results or audited != before else None


def _outcome(layer: str, results: list[Result]) -> Outcome:
    blockers = [result for result in results if result.blocks]
    passed = f"{len(results)} check{'s' * (len(results) > 1)} passed" if results else "nothing new to check"
    note = "; ".join([*map(str, blockers), *warning_notes(results)]) or passed
    return Outcome(checkpoint_of(layer), rows_out=len(blockers), note=note)


def compare_layer(target: Target, request: Request, layer: str) -> Outcome:
    """Counts the audits that fail, and stores nothing."""
    with target.writing() as warehouse:
        return _outcome(layer, _audit_tables(target, request, warehouse, layer, judges_all=True)[0])


def _store(warehouse: Warehouse, request: Request, layer: str, results: list[Result], audited: TableState) -> None:
    ledger, outcome = Ledger(warehouse), _outcome(layer, results)
    with warehouse.transaction():
        if results:
            batch = ledger.new_batch(outcome.table, request)
            if any(result.blocks for result in results):
                batch.status, batch.note = "blocked", outcome.note
            record(ledger, batch, results)
        ledger.save_state(outcome.table, audited)


def confirm_layer(target: Target, request: Request, layer: str) -> Outcome | None:
    """Audits a snapshot, and takes the lock only to record that all passed. None if that has to be judged under it."""
    name = checkpoint_of(layer)
    with target.engine.snapshot() as snapshot:
        then = Ledger(snapshot).state(name, TableState)
        results, audited = _audit_tables(target, request, snapshot, layer, judges_all=False)
    if not audited or any(result.blocks for result in results):
        return None
    with target.writing() as warehouse:
        state = Ledger(warehouse).state(name, TableState)
        if state.failed != then.failed and any(one.blocks for checks in state.failed.values() for one in checks):
            return None
        for table, used in audited.used.items():
            # What another run has found since is newer.
            if (state.used.get(table), state.failed.get(table)) == (then.used.get(table), then.failed.get(table)):
                state.used[table], state.failed[table] = used, audited.failed.get(table, [])
        state.kind = audited.kind
        _store(warehouse, request, layer, results, state)
    return _outcome(layer, results)


def audit_layer(target: Target, request: Request, layer: str) -> Outcome:
    with target.writing() as warehouse:
        results, audited = _audit_tables(target, request, warehouse, layer, judges_all=False)
        if audited:
            _store(warehouse, request, layer, results, audited)
    outcome = _outcome(layer, results)
    if blockers := [result for result in results if result.blocks]:
        refused = [
            table for table, checks in (audited.failed if audited else {}).items() if any(one.blocks for one in checks)
        ]
        tasks = " or ".join(target.project.landings_to_correct(outcome.table, refused))
        remedy = (
            f"Correct the source or the audit. Then run again, or clear the task {tasks} with its downstream tasks."
            if all(isinstance(result, AuditResult) for result in blockers)
            else "`meshmart verify --repair` mends what meshmart wrote."
        )
        raise BlockedError(f"{outcome.table} holds the next layers back: {outcome.note}. {remedy}")
    return outcome
