"""Source → ODS, for the four load kinds."""

from datetime import UTC, date, datetime, timedelta
from functools import partial

from meshmart.checks.expectations import verify_checks
from meshmart.core.business_time import now, utc
from meshmart.core.errors import BlockedError, SourceError
from meshmart.core.scratch import scratch_folder
from meshmart.loads.batch import confirm
from meshmart.loads.drift import fit_table
from meshmart.loads.kinds.binlog_changes import accept_log
from meshmart.loads.kinds.changes import accept_changes
from meshmart.loads.kinds.copies import accept_copy
from meshmart.loads.reads import Landing, Read, declared_layout, file_reads
from meshmart.loads.stamps import refuse_future_reads, refuse_leap
from meshmart.project.steps import Step
from meshmart.project.tables import ChangingTable
from meshmart.runtime.run import Outcome, Run
from meshmart.sources.files import FolderSource
from meshmart.state.identity import check_source, claimed_state
from meshmart.state.ledger import LIVE, Ledger


def landing_lock(table: str) -> str:
    """Held from before a read until it has landed, so that a table's reads land in the order they were taken."""
    return f"landing-{table}"


def land(run: Run, step: Step) -> Outcome:
    source = run.source_of(step)
    with run.engine.lock(landing_lock(step.table)), scratch_folder() as folder:
        if not run.is_brief:
            # Also asked as a read lands. Asked here, it spares the read and comes before complaints about columns.
            with run.session(step) as session:
                check_source(session)
        landing = Landing(run, step, folder)
        if isinstance(source, FolderSource):
            outcomes = _land_files(landing, source)
        else:
            from meshmart.loads.database.landing import land_from_database

            outcomes = list(land_from_database(landing, source, partial(_accept, run, step)))
        if not outcomes:
            outcomes.append(_nothing_owed(landing))
        notes = [*(outcome.note for outcome in outcomes), _missing_snapshots(run, step)]
    return Outcome(
        step.table,
        sum(outcome.rows_in for outcome in outcomes),
        sum(outcome.rows_out for outcome in outcomes),
        "; ".join(list(filter(None, dict.fromkeys(notes)))[-5:]),
    )


def _land_files(landing: Landing, source: FolderSource) -> list[Outcome]:
    """One bad day does not keep the other days' files from landing."""
    run, step = landing.run, landing.step
    outcomes: list[Outcome] = []
    failures: list[BlockedError | SourceError] = []
    refuse_future_reads(run, step)
    for take in file_reads(landing, source):
        try:
            outcomes.append(
                Outcome(step.table, note=take) if isinstance(take, str) else _accept_file(landing, source, take())
            )
        except (BlockedError, SourceError) as failure:
            failures.append(failure)
    if failures:
        others = f" {len(failures) - 1} more of its exports failed too." if len(failures) > 1 else ""
        raise type(failures[0])(*failures[0].args, others)
    return outcomes


def _accept_file(landing: Landing, source: FolderSource, read: Read) -> Outcome:
    if read.origin == LIVE:
        written_at = source.exports(landing.step.source_table)[-1].path.stat().st_mtime
        refuse_leap(landing.run, landing.step, utc(datetime.fromtimestamp(written_at, UTC)))
    return _accept(landing.run, landing.step, read)


def _accept(run: Run, step: Step, read: Read) -> Outcome:
    if read.rows and not run.is_brief:
        verify_checks(step, read.plan.columns)
    with run.session(step) as session:
        if run.mode == "compare" and session.ledger.state(step.table).columns != read.plan.columns:
            return Outcome(step.table, read.rows, max(read.rows, 1), "its columns differ from the source's")
        state = fit_table(session, read.plan)
        if read.is_unchanged or (read.is_log and not read.rows):
            return confirm(session, state, read)
        if read.is_log:
            return accept_log(session, state, read)
        accept = accept_changes if isinstance(step.declaration, ChangingTable) else accept_copy
        return accept(session, state, read)


def _nothing_owed(landing: Landing) -> Outcome:
    """The tables below need this one to exist, even before its first file."""
    if not landing.state().columns and landing.run.mode != "compare":
        plan = landing.plan(declared_layout(landing.table), now())
        with landing.run.session(landing.step) as session:
            fit_table(session, plan)
    else:
        with landing.run.session(landing.step) as session:
            check_source(session)
            claimed_state(session)
    return Outcome(landing.step.table, note="no new or changed export for these dates")


def _missing_snapshots(run: Run, step: Step) -> str:
    first, last = run.window.first, min(run.window.last or date.max, run.project.clock.day_of(now()))
    if step.kind != "snapshot" or not first:
        return ""
    with run.writing() as warehouse:
        have = {run.project.clock.day_of(read.stamp) for read in Ledger(warehouse).reads(step.table) if read.stamp}
    missing = [day for n in range((last - first).days + 1) if (day := first + timedelta(n)) not in have]
    if not missing:
        return ""
    days = (
        ", ".join(map(str, missing)) if len(missing) <= 5 else f"{len(missing)} days from {missing[0]} to {missing[-1]}"
    )
    return f"no snapshot can be had for {days}: that takes a dated export, or --as-of on a restored backup"
