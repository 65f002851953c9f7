"""Turns the results of a gate into a decision, and stores them with the batch."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields

from meshmart.checks.audits import AuditResult
from meshmart.checks.gate import Gate, Result
from meshmart.checks.profile import EARLIER_BATCHES, Profile, drift, profile
from meshmart.checks.quarantine import Quarantine
from meshmart.core.errors import BlockedError
from meshmart.core.statements import Sql, among, sql
from meshmart.state.ledger import LIVE, Batch, Ledger
from meshmart.state.session import Session
from meshmart.state.tables import FailedCheck
from meshmart.state.wrong_rows import WrongRows


class _Waived(Result):
    """A guard that the user has answered. It is noted with its batch, and leaves no warning in the table."""


def guard(
    session: Session, gate: Gate, name: str, problem: str, when: str = "If that is right", also: Iterable[str] = ()
) -> None:
    """A check that a user who knows better can waive, by accepting this table or one in `also`."""
    if problem and session.request.accept.intersection([session.table, *also]):
        gate.results.append(_Waived(name, "warn", "failed", gate.rows, detail=f"{problem}; accepted"))
    else:
        how = f"{when}, accept it with `meshmart run --accept {session.table}` or in the trigger form"
        gate.verdict(name, problem and f"{problem}. {how}")


def judge_bad_rows(session: Session, gate: Gate, shares: Iterable[tuple[int, int]]) -> None:
    """Takes, for each read, its new bad rows and the rows that they are measured against."""
    limit = session.step.declaration.bad_rows or session.project.settings.bad_rows
    problem = ""
    for bad, rows in shares:
        if bad > limit.rows and bad > limit.share * rows:
            commonest = max((one for one in gate.results if one.severity != "warn"), key=lambda one: one.rows_bad)
            problem = f"{bad:,} of {rows:,} rows are bad, and the limit is {limit.share:.0%} ({commonest})"
    guard(session, gate, "bad rows are few", problem)


def _warnings(results: Iterable[Result]) -> list[Result]:
    return [one for one in results if one.status == "failed" and one.severity == "warn"]


def warning_notes(results: Iterable[Result]) -> list[str]:
    return [f"warning only, nothing is held back: {one}" for one in _warnings(results)]


def failed_checks(results: Sequence[Result]) -> list[FailedCheck]:
    """Those that block or warn. What the others found is in quarantine."""
    failed = [*(one for one in results if one.blocks), *_warnings(results)]
    return [
        FailedCheck(
            name=one.check_name,
            rows=one.rows_bad,
            blocks=one.blocks,
            sample=WrongRows.model_validate_json(one.wrong_rows) if one.wrong_rows else None,
        )
        for one in failed
        if not isinstance(one, _Waived)
    ]


def record(ledger: Ledger, batch: Batch, results: Iterable[Result]) -> None:
    """Part of the batch's transaction."""
    ledger.save_batch(batch)
    common = {
        "batch_id": batch.batch_id,
        "table_name": batch.table_name,
        "run_id": batch.run_id,
        "checked_at": batch.written_at,
    }
    ledger.insert("meta_check", (common | asdict(one) | {"position": at} for at, one in enumerate(results)))


def record_gate(session: Session, batch: Batch, gate: Gate) -> None:
    """Also profiles the staged rows. A zipper's were profiled as they landed."""
    ledger = session.ledger
    if not (session.request.keeps_details or gate.blockers):
        # A read that changed rows is part of ODS, and facts look up what a zipper's batch affects.
        if (batch.stamp and (batch.rows_out or batch.origin != LIVE)) or batch.affects_from:
            ledger.save_batch(batch)
        else:
            ledger.save_passing(batch)
        return
    record(ledger, batch, gate.results)
    if not gate.rows or session.step.kind == "history":
        return
    latest = """SELECT batch_id FROM meta_batch WHERE table_name = {table:value} AND batch_id < {batch} AND rows_in > 0
                AND status IN ('accepted', 'replaced') ORDER BY batch_id DESC LIMIT {n}"""
    batches = [
        one
        for (one,) in session.warehouse.rows(sql(latest, table=session.table, batch=batch.batch_id, n=EARLIER_BATCHES))
    ]
    earlier = [
        Profile(**{field.name: row[field.name] for field in fields(Profile)})
        for row in ledger.select("meta_profile", among("batch_id", batches))
    ]
    profiles = profile(session.stage, gate.staged.rows, gate.columns, gate.personal)
    for one in profiles:
        is_id = one.column_name in gate.key or bool(
            re.search(r"(^|_)(id|key|no|year|half|quarter|month)$", one.column_name)
        )
        one.drift = drift(one, [other for other in earlier if other.column_name == one.column_name], is_id)
    common = {"batch_id": batch.batch_id, "table_name": session.table}
    ledger.insert("meta_profile", (common | asdict(one) | {"position": at} for at, one in enumerate(profiles)))


def stop_if_blocked(session: Session, batch: Batch, gate: Gate, quarantine: Quarantine, covered: Sql) -> None:
    if not gate.blockers:
        return
    batch.status, batch.rows_out, batch.note = "blocked", 0, "; ".join(map(str, gate.blockers))
    with session.warehouse.transaction():
        quarantine.write(batch.batch_id, covered, is_blocked=True)
        record_gate(session, batch, gate)
    what = f"batch {batch.batch_id}" + (f" ({batch.origin})" if batch.origin else "")
    rows = " The rows are in meta_quarantine." if quarantine.rows else ""
    tasks = " or ".join(session.project.landings_to_correct(session.table)) or session.table
    raise BlockedError(
        f"{session.table}: {what} is blocked, and nothing of it was published: {batch.note}.{rows} "
        f"When the source is corrected, run again or clear the task {tasks} with its downstream tasks."
        + _ways_past_an_audit(session, gate.blockers)
    )


def _ways_past_an_audit(session: Session, blockers: Sequence[Result]) -> str:
    if not any(isinstance(one, AuditResult) for one in blockers):
        return ""
    stays = " A bad read stays in history until `meshmart discard` retracts it." * (session.step.kind == "history")
    return f"{stays} The quality report shows the audit's rows. If they are right, change it or give it `else: warn`."


def stop_if_audits_fail(session: Session, results: Sequence[Result]) -> None:
    """For a table that has no rows to write. Only a failure is recorded, and the first pass after one."""
    blockers = [one for one in results if one.blocks]
    if not blockers and not session.ledger.is_blocked(session.table):
        return
    batch = session.new_batch()
    if blockers:
        batch.status, batch.note = "blocked", "; ".join(map(str, blockers))
    with session.warehouse.transaction():
        record(session.ledger, batch, results)
        # They are of a declaration that has been put back.
        session.ledger.delete("meta_quarantine", session.table, sql("is_blocked"))
    if blockers:
        raise BlockedError(
            f"{session.table} is blocked, with the rows that it has already published: {batch.note}. "
            f"When the source is corrected, run again.{_ways_past_an_audit(session, blockers)}"
        )
