"""Loads one ODS table, or compares it with its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from meshmart.checks.expectations import verify_checks
from meshmart.core.business_time import now
from meshmart.core.scratch import scratch_folder
from meshmart.loads.batch import UNCHANGED, confirm
from meshmart.loads.blocks import settling_blocks
from meshmart.loads.identity import check_source, claimed_state, follow_source
from meshmart.loads.kind import load_kind
from meshmart.loads.landing import Landing, declared_layout
from meshmart.loads.polling import Polling
from meshmart.loads.reader import reader_of
from meshmart.loads.reads import Read
from meshmart.loads.reshaping import fit_table
from meshmart.project.steps import Step
from meshmart.state.request import Request
from meshmart.state.session import Outcome
from meshmart.state.tables import LoadState
from meshmart.state.target import Target

_NOTHING_OWED = "no new or changed export for these dates"


def landing_lock(table: str) -> str:
    """Held from before a read until it has landed, so that a table's reads land in the order they were taken."""
    return f"landing-{table}"


@contextmanager
def _landing(target: Target, request: Request, step: Step, polling: Polling | None = None) -> Iterator[Landing]:
    with target.engine.lock(landing_lock(step.table)), scratch_folder() as folder:
        yield Landing(target, request, step, folder, polling)


def land(target: Target, request: Request, step: Step, polling: Polling | None = None) -> Outcome:
    reader, is_quick = reader_of(target.source_of(step)), bool(polling and not polling.is_full)
    with _landing(target, request, step, polling) as landing:
        if not is_quick:
            # Also asked as a read lands. Asked here, it spares the read and comes before complaints about columns.
            with landing.session() as session:
                follow_source(target, session)
        with settling_blocks(landing, is_quick):
            outcomes = reader.land(landing, partial(_accept, landing, is_quick)) or [_nothing_owed(landing)]
        return _summed(landing, outcomes)


def compare_with_source(target: Target, request: Request, step: Step) -> Outcome:
    """Counts the rows that `land` would change."""
    reader = reader_of(target.source_of(step))
    with _landing(target, request, step) as landing:
        with landing.session() as session:
            check_source(target, session)
        outcomes = reader.compare(landing, partial(_compare, landing)) or [Outcome(step.table, note=_NOTHING_OWED)]
        return _summed(landing, outcomes)


def _accept(landing: Landing, is_quick: bool, read: Read) -> Outcome:
    if read.rows and not is_quick:
        # Imports Great Expectations, which is slow, before the lock is taken.
        verify_checks(landing.step, read.plan.columns)
    with landing.session() as session:
        state = fit_table(session, claimed_state(landing.target, session), read.plan)
        if read.is_unchanged or (read.is_log and not read.rows):
            return confirm(session, state, read)
        staged = load_kind(landing.step.kind).stage(session, state, read)
        return Outcome(session.table, read.rows, note=staged) if isinstance(staged, str) else staged.publish()


def _compare(landing: Landing, read: Read) -> Outcome:
    with landing.session() as session:
        if (state := session.ledger.state(session.table, LoadState)).columns != read.plan.columns:
            return Outcome(session.table, read.rows, max(read.rows, 1), "its columns differ from the source's")
        staged = load_kind(landing.step.kind).stage(session, fit_table(session, state, read.plan), read)
        return Outcome(session.table, read.rows, note=staged) if isinstance(staged, str) else staged.compare()


def _nothing_owed(landing: Landing) -> Outcome:
    """The tables below need this one to exist, even before its first file."""
    plan = None if landing.state().columns else landing.plan(declared_layout(landing.table), now())
    with landing.session() as session:
        state = claimed_state(landing.target, session)
        if plan:
            fit_table(session, state, plan)
    return Outcome(landing.step.table, note=_NOTHING_OWED)


def _summed(landing: Landing, outcomes: list[Outcome]) -> Outcome:
    is_changed = any(outcome.changed for outcome in outcomes)
    notes = [outcome.note for outcome in outcomes if not (is_changed and outcome.note == UNCHANGED)]
    if landing.request.window.first:
        with landing.session() as session:
            notes.append(load_kind(landing.step.kind).lacking(session))
    return Outcome(
        landing.step.table,
        sum(outcome.rows_in for outcome in outcomes),
        sum(outcome.rows_out for outcome in outcomes),
        "; ".join(list(filter(None, dict.fromkeys(notes)))[-5:]),
    )
