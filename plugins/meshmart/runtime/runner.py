"""Runs steps. Airflow calls `run_step` from each task, and `meshmart run` calls them all in order."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from meshmart.builds import build_for
from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError, UnreachableError, quoting
from meshmart.loads import land
from meshmart.pages import publish_step
from meshmart.pages.served.publisher import publish_copy
from meshmart.project.privacy import may_quote_task
from meshmart.runtime.checkpoints import audit_layer
from meshmart.runtime.run import Outcome, Run, Session
from meshmart.state.identity import check_lineage, check_project
from meshmart.state.ledger import Ledger, stored_columns

log = logging.getLogger(__name__)


def _log_step(run: Run, started_at: datetime, status: str, outcome: Outcome) -> None:
    if run.mode == "compare":
        return
    row = {"started_at": started_at, "table_name": outcome.table, "run_id": run.run_id, "ended_at": now()}
    result = {"status": status, "rows_in": outcome.rows_in, "rows_out": outcome.rows_out, "note": outcome.note}
    with run.writing() as warehouse:
        Ledger(warehouse).insert("meta_run_log", [row | result])
        publish_step(run, warehouse, row | result)


def _awaiting_other_flows(session: Session) -> Outcome | None:
    """A table that several flows feed is first built by the last of them to run."""
    flow, flows_of = session.run.flow, session.run.project.flows_of
    if flow and (shared := [table for table in session.step.upstream if flows_of[table] != {flow}]):
        for table in sorted(set(shared) - stored_columns(session.ledger.states()).keys()):
            others = " and ".join(sorted(flows_of[table] - {flow}))
            return Outcome(session.table, note=f"waits for {table}, which needs a run of {others}")
    return None


def _perform(run: Run, name: str) -> Outcome:
    if name in run.project.checkpoints:
        return audit_layer(run, run.project.checkpoints[name])
    step = run.project.steps[name]
    if step.layer == "ods":
        return land(run, step)
    with run.session(step) as session:
        states = session.ledger.states()
        check_project(session, states)
        check_lineage(session, states)
        return _awaiting_other_flows(session) or build_for(session).run()


def _serve(run: Run, name: str) -> None:
    """A live loop does so only in its thorough rounds, since each copy is of the whole table."""
    step = run.project.steps.get(name)
    if step and step.is_served and run.mode != "compare" and not run.is_brief:
        publish_copy(run, name)


def run_step(run: Run, name: str) -> Outcome:
    """Takes a table, or a layer's checkpoint."""
    started_at = now()
    with run.engine.kept_open():
        try:
            with quoting(may_quote_task(run.project, name)):
                outcome = _perform(run, name)
                _serve(run, name)
        except MeshmartError as error:
            if error.is_withheld:
                error.args = (f"{name}: ", *error.args)
            # The warehouse may be what failed, and the step's own error is the one to show.
            with suppress(MeshmartError):
                _log_step(run, started_at, "failed", Outcome(name, note=str(error)))
            raise
        if run.is_brief:
            return outcome
        _log_step(run, started_at, "done", outcome)
    log.info("%s: %d rows in, %d rows out. %s", name, outcome.rows_in, outcome.rows_out, outcome.note)
    return outcome


def run_all(
    run: Run,
    names: Sequence[str] | None = None,
    on_begin: Callable[[str], None] = lambda name: None,
    on_done: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """A step that fails holds back the tables below it, and no others. The failures are raised at the end."""
    outcomes: list[Outcome] = []
    failures: list[MeshmartError] = []
    held_back: set[str] = set()
    names = run.tasks if names is None else names
    with run.engine.kept_open():
        for name in names:
            if name in held_back:
                continue
            on_begin(name)
            try:
                outcomes.append(run_step(run, name))
            except UnreachableError:
                raise
            except MeshmartError as error:
                failures.append(error)
                held_back.update(run.project.below(name))
            else:
                on_done(outcomes[-1])
    if failures:
        waiting = [name for name in names if name in held_back]
        lines = [*dict.fromkeys(map(str, failures)), *([f"Held back: {', '.join(waiting)}."] if waiting else [])]
        raise type(failures[0])("\n".join(lines))
    return outcomes
