"""Runs an environment: settles which tables it has of its own, and builds them. Nothing is served or published."""

from collections.abc import Set
from dataclasses import dataclass, replace

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError, quoting
from meshmart.core.statements import among, sql
from meshmart.engines import Warehouse
from meshmart.project.privacy import may_quote_task
from meshmart.project.steps import checkpoint_of
from meshmart.runtime.edits import edits_of, redefined_tables
from meshmart.runtime.run import Run
from meshmart.runtime.runner import log_row, perform
from meshmart.state.comments import keep_commented
from meshmart.state.environments import RECORDS, Environment
from meshmart.state.ledger import Ledger
from meshmart.state.schema import META
from meshmart.state.session import Outcome
from meshmart.state.tables import TableState

_CHECKPOINTS = (checkpoint_of("dw"), checkpoint_of("dm"))
_LOGS = ("meta_run_log", "meta_check", "meta_profile")


@dataclass(frozen=True)
class Settled:
    tasks: list[str]
    dropped: list[str]
    """Tables that no longer differ from production's, or are no longer declared."""
    edited_landings: list[str]
    """ODS tables that are read as production has them, whatever the project says."""


def settle(run: Run) -> Settled:
    """Makes the environment, if it is new."""
    assert run.environment
    # Asked as a reader first, since a writer would make the file of a warehouse that is missing.
    with run.engine.reading() as production:
        run.require_whole(production)
    with run.engine.writing() as production:
        run.require_whole(production)
        environment = Environment.create(production, run.environment)
        wanted = redefined_tables(run.project, edits := edits_of(run.project, production))
        _give_back(environment, dropped := [table for table in environment.built if table not in wanted])
        _take_over(production, environment, wanted)
    tasks = [task for task in run.tasks if task in wanted or task in _CHECKPOINTS]
    return Settled(tasks, dropped, [table for table, edit in edits.items() if edit.redefines and table not in wanted])


def _give_back(environment: Environment, tables: list[str]) -> None:
    """Production numbers its batches otherwise, so what was built from these is built anew."""
    ledger = Ledger(environment)
    with environment.transaction():
        for table, state in ledger.states().items():
            if table in environment.built and state.used.keys() & tables:
                ledger.save_state(table, state.model_copy(update={"fingerprint": ""}))
    for table in tables:
        environment.drop_table(table)
        with environment.transaction():
            for record in RECORDS:
                ledger.delete(record, table)
        environment.own.remove(table)


def _take_over(production: Warehouse, environment: Environment, wanted: Set[str]) -> None:
    """From here on a table is the environment's, also if its build fails, so that no reader gets production's."""
    ledger, theirs = Ledger(environment), Ledger(production).states()
    ours, new = ledger.states(), sorted(wanted - environment.own)
    for table in new:
        environment.verify_free(table)
    # Rows that production has already let go to its quarantine do not count against `bad_rows` again.
    columns = META["meta_quarantine"].columns
    query = sql("SELECT {c} FROM meta_quarantine WHERE NOT is_blocked AND {of}", c=columns, of=among("table_name", new))
    held = production.state.pull(query, columns)
    with environment.transaction():
        environment.state.append("meta_quarantine", held.rows, columns)
        for table in new:
            ledger.save_state(table, TableState())
        for checkpoint in _CHECKPOINTS:
            used = {t: n for t, n in theirs.get(checkpoint, TableState()).used.items() if t not in wanted}
            used |= {t: n for t, n in ours.get(checkpoint, TableState()).used.items() if t in environment.own}
            ledger.save_state(checkpoint, TableState(kind="checkpoint", used=used))
        # Housekeeping archives only production's logs, and of these the last run's are enough.
        for log in _LOGS:
            environment.execute(sql("DELETE FROM {log}", log=log))


def run_in_environment(run: Run, name: str) -> Outcome:
    started_at = now()

    def log(status: str, outcome: Outcome) -> None:
        with run.writing() as warehouse:
            (ledger := Ledger(warehouse)).insert("meta_run_log", [log_row(run, started_at, status, outcome)])
            if status == "done" and (state := ledger.stored_state(name)):
                keep_commented(run.project, warehouse, name, state)

    try:
        with quoting(may_quote_task(run.project, name)):
            outcome = perform(run, replace(run, records_restatements=False), name)
    except MeshmartError as error:
        log("failed", Outcome(name, note=str(error)))
        raise
    log("done", outcome)
    return outcome
