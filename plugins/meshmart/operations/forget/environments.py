"""Erases a person in the environments. Their SELECTs are another checkout's, as unknown as an undeclared table's."""

from collections.abc import Collection
from dataclasses import replace

from meshmart.core.statements import sql
from meshmart.operations.forget.leftovers import erase_leftover
from meshmart.operations.forget.person import Values
from meshmart.project.steps import Step
from meshmart.runtime.run import Run
from meshmart.state.environments import RECORDS, Environment, environments_in
from meshmart.state.inventory import made_tables
from meshmart.state.ledger import Ledger
from meshmart.state.session import Session
from meshmart.state.tables import landings_of

_WITHOUT_VALUES = ("meta_table", "meta_batch", "meta_day")


def erase_environments(run: Run, step: Step, erased: Collection[str], theirs: Values) -> list[str]:
    """Once production's tables have followed, so that no environment takes the values from them again.

    Returns the stored tables that are to be scrubbed.
    """
    stored = []
    with run.writing() as production:
        for name in environments_in(production):
            if (environment := Environment(production, name)).is_usable:
                _erase_records(environment)
                _erase_tables(Session(run.project, run, step, environment), environment, erased, theirs)
                stored += environment.stored_tables
            else:
                environment.destroy()
    return stored


def _erase_tables(session: Session, environment: Environment, erased: Collection[str], theirs: Values) -> None:
    states, present = Ledger(environment).states(), environment.tables()
    for table in (one for one in made_tables(environment) if one.name in environment.own):
        landings = {name for name in landings_of(table.name, states) if name in present and name in states}
        # A column may have been marked since the environment last ran.
        marked = {*(table.personal or ()), *theirs.columns} & {*table.columns}
        is_related = not landings.isdisjoint(erased)
        erase_leftover(session, replace(table, personal=sorted(marked)), states, landings if is_related else (), theirs)


def _erase_records(environment: Environment) -> None:
    """A table that loses its quarantine is built anew by the next run, which brings that back."""
    ledger = Ledger(environment)
    held = {table for (table,) in environment.state.rows(sql("SELECT DISTINCT table_name FROM meta_quarantine"))}
    with environment.transaction():
        for record in (table for table in RECORDS if table not in _WITHOUT_VALUES):
            environment.execute(sql("DELETE FROM {record}", record=record))
        environment.execute(sql("UPDATE meta_batch SET note = ''"))
        for table, state in ledger.states().items():
            if table in environment.own:
                fingerprint = "" if table in held else state.fingerprint
                ledger.save_state(table, state.model_copy(update={"failed": {}, "fingerprint": fingerprint}))
