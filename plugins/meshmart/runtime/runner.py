"""Runs steps. Airflow calls `run_step` from each task, and `meshmart run` calls them all in order."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial

from meshmart.builds.base import Build
from meshmart.builds.cache import BuildCache
from meshmart.builds.registry import build_for
from meshmart.core.business_time import now
from meshmart.core.errors import DeclarationError, MeshmartError, UnreachableError, quoting
from meshmart.loads.load import compare_with_source, land
from meshmart.loads.polling import Polling
from meshmart.pages import publish_freshness, publish_step
from meshmart.pages.publisher import SURVEY_PAUSE
from meshmart.pages.served.publisher import publish_copy
from meshmart.project.privacy import may_quote_task
from meshmart.project.steps import Step
from meshmart.runtime.checkpoints import audit_layer, compare_layer
from meshmart.runtime.parquet.publisher import publish_parquet
from meshmart.runtime.refresh import refresh_layer, refresh_table
from meshmart.runtime.run import Run
from meshmart.state.comments import keep_commented
from meshmart.state.declared import note_declared
from meshmart.state.identity import check_lineage, check_project
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.session import Outcome, Session
from meshmart.state.status import LEFT_OUT, keep_counted
from meshmart.state.tables import stored_columns
from meshmart.state.target import Target

log = logging.getLogger(__name__)


def log_row(run: Run, started_at: datetime, status: str, outcome: Outcome) -> dict[str, object]:
    row = {"started_at": started_at, "table_name": outcome.table, "run_id": run.run_id, "ended_at": now()}
    return row | {"status": status, "rows_in": outcome.rows_in, "rows_out": outcome.rows_out, "note": outcome.note}


def _log_step(run: Run, logged: dict[str, object], surveys: bool = True) -> None:
    with run.writing() as warehouse:
        Ledger(warehouse).insert("meta_run_log", [logged])
        table = str(logged["table_name"])
        if logged["status"] == "done" and (state := keep_counted(warehouse, table)):
            keep_commented(run.project, warehouse, table, state)
            note_declared(run.project, warehouse, table, state)
        publish_step(run, run, warehouse, logged, surveys)


def leave_out(run: Run, tables: Sequence[str]) -> None:
    """Logs that a selection passed these tables over, so that the warehouse is not taken to be up to date."""
    with run.writing() as warehouse:
        rows = [log_row(run, now(), LEFT_OUT, Outcome(table, note="not selected")) for table in tables]
        Ledger(warehouse).insert("meta_run_log", rows)
        publish_freshness(run, run, warehouse)


def _awaiting_other_flows(session: Session) -> Outcome | None:
    """A table that several flows feed is first built by the last of them to run."""
    flow, flows_of = session.request.flow, session.project.flows_of
    if flow and (shared := [table for table in session.step.upstream if flows_of[table] != {flow}]):
        for table in sorted(set(shared) - stored_columns(session.ledger.shared_states()).keys()):
            others = " and ".join(sorted(flows_of[table] - {flow}))
            return Outcome(session.table, note=f"waits for {table}, which needs a run of {others}")
    return None


def _build(
    target: Target, request: Request, step: Step, work: Callable[[Build], Outcome], cache: BuildCache | None = None
) -> Outcome:
    with target.session(step, request) as session:
        states = session.ledger.shared_states()
        check_project(target, session, states)
        check_lineage(session, states)
        return _awaiting_other_flows(session) or work(build_for(session, cache))


def _refuse_broken(target: Target, name: str) -> None:
    if broken := target.project.broken.get(name):
        raise DeclarationError(broken.problem if broken.is_cause else f"{name} is held back by {broken.problem}")


def perform(
    target: Target, request: Request, name: str, polling: Polling | None = None, cache: BuildCache | None = None
) -> Outcome:
    """The work of a table, or of a layer's checkpoint."""
    _refuse_broken(target, name)
    if name in target.project.checkpoints:
        audit = refresh_layer if request.full_refresh else audit_layer
        return audit(target, request, target.project.checkpoints[name])
    step = target.project.steps[name]
    if step.layer == "ods":
        return land(target, request, step, polling)
    if request.full_refresh:
        return refresh_table(target, request, step, partial(_build, target))
    return _build(target, request, step, lambda build: build.run(), cache)


@contextmanager
def _named_errors(run: Run, name: str) -> Iterator[None]:
    try:
        with quoting(may_quote_task(run.project, name)):
            yield
    except MeshmartError as error:
        if error.is_withheld:
            error.args = (f"{name}: ", *error.args)
        raise


@contextmanager
def showing_outage(run: Run, name: str) -> Iterator[None]:
    """For a failure of the warehouse itself, which only the pages can be told."""
    started_at = now()
    try:
        yield
    except MeshmartError as error:
        publish_step(run, run, None, log_row(run, started_at, "failed", Outcome(name, note=str(error))))
        raise


@contextmanager
def logging_failure(run: Run, name: str) -> Iterator[None]:
    started_at = now()
    with run.engine.kept_open():
        try:
            with _named_errors(run, name):
                yield
        except Exception as error:
            # Nobody has checked another error's text for passwords.
            note = str(error) if isinstance(error, MeshmartError) else f"An unexpected {type(error).__name__}."
            logged = log_row(run, started_at, "failed", Outcome(name, note=note))
            # The warehouse may be what failed, and the step's own error is the one to show.
            try:
                _log_step(run, logged)
            except (MeshmartError, OSError):
                publish_step(run, run, None, logged)
            raise


def run_step(
    run: Run, name: str, work: Callable[[], Outcome] | None = None, surveys: Callable[[], bool] = lambda: True
) -> Outcome:
    """Performs a step, serves its table and logs it. `work` stands in for `perform`.

    `surveys` says whether the pages are then to be told how all the other tables stand.
    """
    started_at, step = now(), run.project.steps.get(name)
    with run.engine.kept_open():
        with logging_failure(run, name):
            outcome = work() if work else perform(run, run, name)
            if step and step.is_served:
                publish_copy(run, name)
        _log_step(run, log_row(run, started_at, "done", outcome), surveys())
    log.info("%s: %d rows in, %d rows out. %s", name, outcome.rows_in, outcome.rows_out, outcome.note)
    return outcome


def compare_step(run: Run, name: str) -> Outcome:
    """Does a step's work from scratch, and only counts what differs from the warehouse."""
    _refuse_broken(run, name)
    request, step = replace(run, full_refresh=True), run.project.steps.get(name)
    with run.engine.kept_open(), _named_errors(run, name):
        if not step:
            return compare_layer(run, request, run.project.checkpoints[name])
        if step.layer == "ods":
            return compare_with_source(run, request, step)
        return _build(run, request, step, lambda build: build.compare())


class _Surveys:
    """A survey reads the state of every table, so a run of many steps takes one only now and then, and at its end."""

    def __init__(self) -> None:
        self.is_owed, self._next_at = False, -math.inf

    def is_due(self) -> bool:
        self.is_owed = time.monotonic() < self._next_at
        if not self.is_owed:
            self._next_at = time.monotonic() + SURVEY_PAUSE.total_seconds()
        return not self.is_owed


def run_all(
    run: Run,
    names: Sequence[str] | None = None,
    on_begin: Callable[[str], None] = lambda name: None,
    on_done: Callable[[Outcome], None] = lambda outcome: None,
    do: Callable[[Run, str], Outcome] = run_step,
) -> list[Outcome]:
    """A step that fails holds back the tables below it, and no others. The failures are raised at the end."""
    outcomes: list[Outcome] = []
    failures: list[MeshmartError] = []
    held_back: set[str] = set()
    names = run.tasks if names is None else names
    surveys = _Surveys()
    with run.engine.back_to_back():
        if do is run_step and (left_out := run.left_out(run.project)):
            leave_out(run, left_out)
        for name in names:
            if name in held_back:
                continue
            on_begin(name)
            try:
                outcomes.append(run_step(run, name, surveys=surveys.is_due) if do is run_step else do(run, name))
            except UnreachableError:
                raise
            except MeshmartError as error:
                failures.append(error)
                held_back.update(run.project.below(name))
            else:
                on_done(outcomes[-1])
        try:
            if surveys.is_owed:
                with run.writing() as warehouse:
                    publish_freshness(run, run, warehouse)
            if do is run_step and outcomes:
                publish_parquet(run)
        except MeshmartError as error:
            failures.append(error)
    if failures:
        waiting = [name for name in names if name in held_back]
        lines = [*dict.fromkeys(map(str, failures)), *([f"Held back: {', '.join(waiting)}."] if waiting else [])]
        raise type(failures[0])("\n".join(lines))
    return outcomes
