"""A full refresh that leaves the warehouse's lock to others for nearly all of its time.

A refresh writes only what differs, which is mostly nothing. So a large table is computed and checked on a snapshot,
and the lock is taken only to record that. Whatever else is found there is thrown away, and the table is then refreshed
under the lock, so that no row is ever written from a snapshot.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from meshmart.builds.base import Build, Confirmation
from meshmart.builds.registry import build_for
from meshmart.core.business_time import Window
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.project.steps import Step
from meshmart.runtime.checkpoints import audit_layer, confirm_layer
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.session import Outcome, Session
from meshmart.state.target import Target

log = logging.getLogger(__name__)

UnderLock = Callable[[Request, Step, Callable[[Build], Outcome]], Outcome]

_ATTEMPTS = 8
_PATIENT_ATTEMPTS = 3
"""A live loop catches a table up at less cost, and would have to compute whole dates below it if we did."""
_PAUSE_SECONDS = 0.4


def _may_use_snapshot(target: Target, request: Request) -> bool:
    return target.is_production and request.window == Window()


@contextmanager
def _falling_back(subject: str) -> Iterator[None]:
    """A snapshot fails if a table is swapped under it, or a copy finds no room. Other errors come again."""
    try:
        yield
    except UnreachableError:
        raise
    except MeshmartError as error:
        log.info("%s is refreshed under the lock, after a %s.", subject, type(error).__name__)


class _Refresh:
    def __init__(self, target: Target, request: Request, step: Step, under_lock: UnderLock) -> None:
        self.target, self.request, self.step, self.under_lock = target, request, step, under_lock
        self.rows_caught_up = 0

    def run(self) -> Outcome:
        confirmed = None
        with _falling_back(self.step.table):
            confirmed = self._confirmation() if _may_use_snapshot(self.target, self.request) else None

        def finish(build: Build) -> Outcome:
            build.confirmed = confirmed
            return build.run()

        outcome = self.under_lock(self.request, self.step, finish)
        if not self.rows_caught_up:
            return outcome
        note = outcome.note.removeprefix("no row differs").removeprefix("; ")
        return replace(outcome, rows_out=outcome.rows_out + self.rows_caught_up, note=note)

    def _confirmation(self) -> Confirmation | None:
        """A table that is behind its inputs differs from them, so the snapshot has to be of a moment when it is not."""
        target, step = self.target, self.step
        for attempt in range(_ATTEMPTS):
            with target.session(step, self.request) as session:
                build = build_for(session)
                if not build.is_confirmable or build.rows_to_read <= target.project.settings.live.batch_rows:
                    return None
                is_behind = bool(build.changed_upstream())
            if is_behind and attempt < _PATIENT_ATTEMPTS:
                time.sleep(_PAUSE_SECONDS)
                continue
            if is_behind:
                ordinary = replace(self.request, full_refresh=False)
                self.rows_caught_up += self.under_lock(ordinary, step, lambda build: build.run()).rows_out
            with target.engine.snapshot() as snapshot:
                build = build_for(Session(target.project, self.request, step, snapshot))
                if build.is_confirmable and not build.changed_upstream():
                    return None if build.session.ledger.is_blocked(step.table) else build.confirm()
        return None


def refresh_table(target: Target, request: Request, step: Step, under_lock: UnderLock) -> Outcome:
    return _Refresh(target, request, step, under_lock).run()


def _has_large_table(target: Target, layer: str) -> bool:
    with target.writing() as warehouse:
        states = Ledger(warehouse).shared_states()
    tables = [step.table for step in target.project.steps.values() if step.layer == layer and step.table in states]
    return any((states[table].rows or 0) > target.project.settings.live.batch_rows for table in tables)


def refresh_layer(target: Target, request: Request, layer: str) -> Outcome:
    """The checkpoint of a full refresh, which audits every row."""
    outcome = None
    with _falling_back(f"The layer {layer}"):
        if _may_use_snapshot(target, request) and _has_large_table(target, layer):
            outcome = confirm_layer(target, request, layer)
    return outcome or audit_layer(target, request, layer)
