"""Turns the results of a gate into a decision, and stores them with the batch."""

from collections.abc import Iterable
from dataclasses import asdict

from meshmart.checkpoint.gate import Gate
from meshmart.checkpoint.quarantine import Quarantine
from meshmart.errors import BlockedError
from meshmart.run import Session
from meshmart.state.ledger import Batch
from meshmart.statements import Sql


def guard(session: Session, gate: Gate, name: str, problem: str) -> None:
    """A check that a user who knows better can waive."""
    if problem and session.table in session.run.accept:
        gate.verdict(name, f"{problem}; accepted", "warn")
    else:
        how = f"If that is right, accept it with `meshmart run --accept {session.table}` or in the trigger form"
        gate.verdict(name, problem and f"{problem}. {how}")


def judge_bad_rows(session: Session, gate: Gate, shares: Iterable[tuple[int, int]]) -> None:
    """Takes, for each read, its new bad rows and the rows that they are measured against."""
    limit = session.step.declaration.bad_rows or session.run.project.settings.bad_rows
    problem = ""
    for bad, rows in shares:
        if bad > limit.rows and bad > limit.share * rows:
            commonest = max((one for one in gate.results if one.severity != "warn"), key=lambda one: one.rows_bad)
            problem = f"{bad:,} of {rows:,} rows are bad, and the limit is {limit.share:.0%} ({commonest})"
    guard(session, gate, "bad rows are few", problem)


def record(session: Session, batch: Batch, gate: Gate) -> None:
    """Part of the batch's transaction."""
    session.ledger.save_batch(batch)
    common = {
        "batch_id": batch.batch_id,
        "table_name": batch.table_name,
        "run_id": batch.run_id,
        "checked_at": batch.written_at,
    }
    session.ledger.insert(
        "meta_check", (common | asdict(one) | {"position": at} for at, one in enumerate(gate.results))
    )


def stop_if_blocked(session: Session, batch: Batch, gate: Gate, quarantine: Quarantine, covered: Sql) -> None:
    if not gate.blockers:
        return
    batch.status, batch.rows_out, batch.note = "blocked", 0, "; ".join(map(str, gate.blockers))
    with session.warehouse.transaction():
        quarantine.write(batch.batch_id, covered, is_blocked=True)
        record(session, batch, gate)
    what = f"batch {batch.batch_id}" + (f" ({batch.origin})" if batch.origin else "")
    rows = " The rows are in meta_quarantine." if quarantine.rows else ""
    raise BlockedError(f"{session.table}: {what} is blocked, and nothing of it was published: {batch.note}.{rows}")
