"""The checkpoint that closes a layer: checks on what is published, which span tables.

A run audits what changed since the layer's last clean audit, so that its cost follows the batches. A table that is
behind its inputs, because it is blocked or another run is at work, is audited once it has caught up.
"""

from collections.abc import Iterator
from dataclasses import replace

from meshmart.audits.facts import audit_fact
from meshmart.audits.landings import audit_landing
from meshmart.audits.marts import audit_totals
from meshmart.checkpoint.gate import Result
from meshmart.checkpoint.verdict import record
from meshmart.declarations.key_joins import KeyJoins
from meshmart.declarations.project import checkpoint_of
from meshmart.errors import BlockedError
from meshmart.run import Outcome, Run, Session
from meshmart.state.ledger import Ledger, TableState
from meshmart.statements import over, sql
from meshmart.steps import build_for
from meshmart.steps.fact import FactBuild
from meshmart.steps.selected import SelectedBuild
from meshmart.steps.versions import overlapping
from meshmart.steps.zipper import ZipperBuild


def _audit(session: Session, state: TableState, since: int) -> list[Result] | None:
    """`since` is the table's last batch at its last audit."""
    if session.step.layer == "ods":
        return [*audit_landing(session, state, since), *_declared(session)]
    build = build_for(session)
    if build.is_redefined or build.changed_upstream():
        return None
    results: list[Result] = []
    if state.last_rewrite > since:
        since = 0
    if isinstance(build, ZipperBuild):
        changed = sql("SELECT * FROM {table} WHERE _batch > {since}", table=session.table, since=since)
        wrong = session.warehouse.value(
            sql("SELECT COUNT(*) FROM ({found}) AS found", found=overlapping(changed, build.table.key))
        )
        results.append(Result.of("versions do not overlap, and at most one is open", wrong))
    elif isinstance(build, FactBuild):
        results += audit_fact(build, since)
    elif isinstance(build, SelectedBuild):
        results += audit_totals(build, since)
    return [*results, *_declared(session)]


def _declared(session: Session) -> Iterator[Result]:
    for audit, select in session.step.audits:
        found = KeyJoins(session.run.project.steps, session.ledger.states()).of_query(select).tree
        wrong = session.warehouse.value(over(sql("SELECT COUNT(*) FROM found"), found=found))
        yield Result.of(audit.name, wrong, audit.severity)


def audit_layer(run: Run, layer: str) -> Outcome:
    name, results = checkpoint_of(layer), list[Result]()
    with run.writing() as warehouse:
        ledger = Ledger(warehouse)
        states = ledger.states()
        audited = states.get(name) or TableState(kind="checkpoint")
        for step in run.steps:
            state = states.get(step.table)
            if (
                step.layer != layer
                or not state
                or not all(table in states and states[table].columns for table in (step.table, *step.upstream))
            ):
                continue
            since = audited.used.get(step.table, 0) if run.mode == "changes" else 0
            if state.last_batch > since or step.audits:
                found = _audit(Session(run, step, warehouse), state, since)
                results += [replace(result, check_name=f"{step.table}: {result.check_name}") for result in found or ()]
                if found is not None:
                    audited.used[step.table] = 0 if any(result.blocks for result in found) else state.last_batch
        failed = [result for result in results if result.status != "passed"]
        passed = f"{len(results)} check{'s' * (len(results) > 1)}"
        note = "; ".join(map(str, failed)) or (f"{passed} passed" if results else "nothing new to check")
        if run.mode == "compare" or not results:
            return Outcome(name, rows_out=sum(result.blocks for result in results), note=note)
        batch = ledger.new_batch(name, run.run_id, run.load_id)
        if any(result.blocks for result in results):
            batch.status, batch.note = "blocked", note
        with warehouse.transaction():
            record(ledger, batch, results)
            ledger.save_state(name, audited)
    if batch.status == "blocked":
        raise BlockedError(
            f"{name} holds the next layers back: {note}. `meshmart verify --repair` mends what meshmart wrote."
        )
    return Outcome(name, note=note)
