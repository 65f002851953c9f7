"""Moves or removes stored tables with their state.

DDL cannot share a transaction with the state. So the job is recorded first, each of its statements can be repeated,
and the record goes in the transaction that changes the state. Whoever finds one finishes it before anything else.
"""

import logging
from collections.abc import Mapping

from pydantic import BaseModel

from meshmart.core.errors import IdentityError
from meshmart.core.statements import Sql, among, sql
from meshmart.engines import Warehouse
from meshmart.project.steps import CURRENT
from meshmart.state.forgotten import keep_forgotten
from meshmart.state.inventory import own_columns
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.row_ids import quarantine_id
from meshmart.state.schema import META
from meshmart.state.tables import BuildState, FailedCheck, TableState, landings_of

log = logging.getLogger(__name__)

_RECORD = "relocation"
"""Its row in meta_table. No table can have this name."""


class Relocation(BaseModel):
    kind: str = ""
    """Empty, as in any state that claims no table."""
    names: dict[str, str | None]
    """Each table's new name, or None if it goes."""
    views: dict[str, str] = {}
    """By its new name, the statement that makes a table's `_current` view."""
    fingerprints: dict[str, str] = {}
    """Those of an ODS table's reads, with what they are under its new name."""
    own: dict[str, list[str] | None] = {}
    """The stored views and tables with their columns. Somebody else may take a name after a crash."""

    def __str__(self) -> str:
        return " and ".join(f"renaming {old} to {new}" if new else f"dropping {old}" for old, new in self.names.items())


def relocate(warehouse: Warehouse, job: Relocation) -> None:
    ledger = Ledger(warehouse)
    states = {table: state for table, state in ledger.states().items() if table in job.names}
    own = {name: columns for table in states for name, columns in own_columns(warehouse, table, states[table]).items()}
    job = job.model_copy(update={"own": own})
    with warehouse.transaction():
        for table, state in states.items():
            # Whether a reshaping took place can only be told under the table's present name.
            ledger.save_state(table, state)
        ledger.insert("meta_table", [{"table_name": _RECORD, "state": job.model_dump_json()}])
    _carry_out(warehouse, job)


def pending(warehouse: Warehouse) -> Relocation | None:
    query = sql("SELECT state FROM meta_table WHERE table_name = {name:value}", name=_RECORD)
    return Relocation.model_validate_json(text) if (text := warehouse.state.value(query)) else None


def finish_pending(warehouse: Warehouse) -> None:
    if job := pending(warehouse):
        log.warning("Finishing a job that was cut short: %s.", job)
        _carry_out(warehouse, job)


def _carry_out(warehouse: Warehouse, job: Relocation) -> None:
    stored = warehouse.tables()
    for name, columns in job.own.items():
        if name not in stored or (columns and warehouse.column_names(name) != columns):
            continue
        if not (new := job.names.get(name)):
            warehouse.drop_table(name)
        elif new.lower() in map(str.lower, stored):
            raise IdentityError(
                f"meshmart was {job} when it was cut short, and now the warehouse has both {name} and {new}. "
                "Give another name to the one that meshmart did not make, and run this again."
            )
        else:
            warehouse.rename_table(name, new)
    stored = warehouse.tables()
    for table, statement in job.views.items():
        if table in stored and table + CURRENT not in stored:
            warehouse.execute(Sql(statement))
    ledger = Ledger(warehouse)
    with warehouse.transaction():
        ledger.delete("meta_table", _RECORD)
        states = ledger.states()
        if dropped := [table for table, new in job.names.items() if not new]:
            # It also keeps the numbers of their batches from being given again.
            batch = ledger.new_batch("drop", Request())
            batch.note = ", ".join(dropped)
            ledger.save_batch(batch)
        for table in dropped:
            keep_forgotten(ledger, table, states.get(table))
        for old, new in job.names.items():
            _move_records(ledger, old, new, job.fingerprints)
        for table, state in states.items():
            if (new := job.names.get(table, table)) and (after := _state_after(job, table, states)) != state:
                ledger.save_state(new, after)


def _move_records(ledger: Ledger, old: str, new: str | None, fingerprints: Mapping[str, str]) -> None:
    state, columns = ledger.warehouse, META["meta_quarantine"].columns
    for table in (table for table, shape in META.items() if "table_name" in shape.columns):
        # Steps that failed under the new name may have left rows.
        ledger.delete(table, new or old)
    if not new:
        return
    of_old = among("table_name", [old])
    held = state.pull(sql("SELECT {names} FROM meta_quarantine WHERE {old}", names=columns, old=of_old), columns)
    ledger.delete("meta_quarantine", old)
    renumbered = "SELECT * REPLACE ({id} AS row_id) FROM (SELECT *, row_id AS _row FROM {held})"
    state.append("meta_quarantine", sql(renumbered, id=quarantine_id(new), held=held), columns)
    for before, after in fingerprints.items():
        update = "UPDATE meta_batch SET fingerprint = {after:value} WHERE {old} AND fingerprint = {before:value}"
        state.execute(sql(update, old=of_old, before=before, after=after))
    for table, shape in META.items():
        for column in shape.columns.keys() & {"table_name", "source_table"}:
            update = "UPDATE {table} SET {c} = {new:value} WHERE {c} = {old:value}"
            state.execute(sql(update, table=table, c=column, new=new, old=old))


def _state_after(job: Relocation, table: str, states: Mapping[str, TableState]) -> TableState:
    state, names = states[table].model_copy(deep=True), job.names
    state.used = {new: batch for old, batch in state.used.items() if (new := names.get(old, old))}
    state.failed = {
        new: [_check_after(check, names) for check in checks]
        for old, checks in state.failed.items()
        if (new := names.get(old, old))
    }
    state.former_names = [name for name in state.former_names if name not in names.values()]
    if table in names:
        state.former_names.append(table)
        state.fingerprint = job.fingerprints.get(state.fingerprint, state.fingerprint)
    if isinstance(state, BuildState) and any(not names.get(one, one) for one in landings_of(table, states)):
        state.is_last_copy = True
    return state


def _check_after(check: FailedCheck, names: Mapping[str, str | None]) -> FailedCheck:
    if not (sample := check.sample):
        return check
    tables = [names.get(table, table) for table in sample.tables]
    marks = [f"{names.get(table, table)}.{name}" for table, _, name in (mark.partition(".") for mark in sample.marks)]
    kept = sample.model_copy(update={"tables": tables, "marks": marks}) if all(tables) else None
    return check.model_copy(update={"sample": kept})
