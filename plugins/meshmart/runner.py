"""Runs steps. Airflow calls `run_step` from each task, and `meshmart run` calls them all in order."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime

from meshmart.business_time import now
from meshmart.errors import MeshmartError, UnreachableError
from meshmart.run import Outcome, Run
from meshmart.state.ledger import Ledger
from meshmart.steps.calendar import CalendarBuild
from meshmart.steps.derived import Build
from meshmart.steps.fact import FactBuild
from meshmart.steps.landing import land
from meshmart.steps.selected import SelectedBuild
from meshmart.steps.zipper import ZipperBuild

log = logging.getLogger(__name__)

_BUILDS: dict[str, type[Build]] = {
    "history": ZipperBuild,
    "fact": FactBuild,
    "dimension": SelectedBuild,
    "mart": SelectedBuild,
    "calendar": CalendarBuild,
}


def _log_step(run: Run, started_at: datetime, status: str, outcome: Outcome) -> None:
    row = {
        "started_at": started_at,
        "table_name": outcome.table,
        "run_id": run.run_id,
        "ended_at": now(),
        "status": status,
    }
    if run.mode != "compare":
        with run.writing() as warehouse:
            Ledger(warehouse).insert(
                "meta_run_log", [row | {"rows_in": outcome.rows_in, "rows_out": outcome.rows_out, "note": outcome.note}]
            )


def run_step(run: Run, table: str) -> Outcome:
    with run.engine.kept_open():
        return _run_step(run, table)


def _run_step(run: Run, table: str) -> Outcome:
    step, started_at = run.project.steps[table], now()
    try:
        if step.layer == "ods":
            outcome = land(run, step)
        else:
            with run.session(step) as session:
                outcome = _BUILDS[step.kind](session).run()
    except MeshmartError as error:
        # The warehouse may be what failed, and the step's own error is the one to show.
        with suppress(MeshmartError):
            _log_step(run, started_at, "failed", Outcome(table, note=str(error)))
        raise
    _log_step(run, started_at, "done", outcome)
    log.info("%s: %d rows in, %d rows out. %s", table, outcome.rows_in, outcome.rows_out, outcome.note)
    return outcome


def run_all(
    run: Run,
    tables: Iterable[str] | None = None,
    on_begin: Callable[[str], None] = lambda table: None,
    on_done: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """A table that fails holds back the tables below it, and no others. The failures are raised at the end."""
    outcomes: list[Outcome] = []
    failures: list[MeshmartError] = []
    held_back: set[str] = set()
    with run.engine.kept_open():
        for table in run.project.steps if tables is None else tables:
            if table in held_back:
                continue
            on_begin(table)
            try:
                outcomes.append(run_step(run, table))
            except UnreachableError:
                raise
            except MeshmartError as error:
                failures.append(error)
                held_back.update(run.project.below(table))
            else:
                on_done(outcomes[-1])
    if failures:
        waiting = [table for table in run.project.steps if table in held_back]
        lines = [*dict.fromkeys(map(str, failures)), *([f"Held back: {', '.join(waiting)}."] if waiting else [])]
        raise type(failures[0])("\n".join(lines))
    return outcomes
