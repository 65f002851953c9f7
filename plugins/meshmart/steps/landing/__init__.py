"""Source → ODS, for the four load kinds."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta

from meshmart.business_time import now
from meshmart.checkpoint.expectations import verify_checks
from meshmart.declarations.project import Step
from meshmart.declarations.tables import ChangingTable
from meshmart.errors import BlockedError, SourceError
from meshmart.run import Outcome, Run
from meshmart.scratch import scratch_folder
from meshmart.sources import source_at
from meshmart.sources.folder import FolderSource
from meshmart.state.ledger import Ledger, TableState
from meshmart.steps.landing.accept_changes import accept_changes
from meshmart.steps.landing.accept_copy import accept_copy
from meshmart.steps.landing.drift import fit_table
from meshmart.steps.landing.reads import Landing, Read, declared_layout, file_reads


def landing_lock(table: str) -> str:
    """Held from before a read until it has landed, so that a table's reads land in the order they were taken."""
    return f"landing-{table}"


def land(run: Run, step: Step) -> Outcome:
    source = source_at(run.connections.source)
    outcomes: list[Outcome] = []
    failures: list[BlockedError | SourceError] = []
    with run.engine.lock(landing_lock(step.table)), scratch_folder() as folder:

        def state() -> TableState:
            with run.writing() as warehouse:
                return Ledger(warehouse).state(step.table)

        with run.writing() as warehouse:
            ledger = Ledger(warehouse)
            landing = Landing(run, step, folder, state, ledger.reads(step.table), ledger.reads(step.table, "discarded"))
        owed: Iterator[Callable[[], Read] | str]
        if isinstance(source, FolderSource):
            owed = file_reads(landing, source)
        else:
            from meshmart.steps.landing.queries import query_read

            owed = iter([lambda: query_read(landing, source)])
        for take in owed:
            # One bad day does not keep the other days' files from landing.
            try:
                outcomes.append(Outcome(step.table, note=take) if isinstance(take, str) else _accept(run, step, take()))
            except (BlockedError, SourceError) as failure:
                failures.append(failure)
        if failures:
            others = f" {len(failures) - 1} more of its exports failed too." if len(failures) > 1 else ""
            raise type(failures[0])(f"{failures[0]}{others}")
        if not outcomes:
            outcomes.append(_nothing_owed(landing))
        notes = [*(outcome.note for outcome in outcomes), _missing_snapshots(run, step)]
    return Outcome(
        step.table,
        sum(outcome.rows_in for outcome in outcomes),
        sum(outcome.rows_out for outcome in outcomes),
        "; ".join(list(filter(None, dict.fromkeys(notes)))[-5:]),
    )


def _accept(run: Run, step: Step, read: Read) -> Outcome:
    if read.rows:
        verify_checks(step, read.plan.columns)
    with run.session(step) as session:
        if run.mode == "compare" and session.ledger.state(step.table).columns != read.plan.columns:
            return Outcome(step.table, read.rows, max(read.rows, 1), "its columns differ from the source's")
        state = fit_table(session, read.plan)
        accept = accept_changes if isinstance(step.declaration, ChangingTable) else accept_copy
        return accept(session, state, read)


def _nothing_owed(landing: Landing) -> Outcome:
    """The tables below need this one to exist, even before its first file."""
    if not landing.state().columns and landing.run.mode != "compare":
        plan = landing.plan(declared_layout(landing.table), now())
        with landing.run.session(landing.step) as session:
            fit_table(session, plan)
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
