"""Keeps an ODS table's history with the source that it came from."""

from meshmart.connections.locations import lasting_name
from meshmart.connections.storage import is_storage_named, storage_of
from meshmart.core.errors import IdentityError
from meshmart.project.steps import Step
from meshmart.state.forgotten import take_over_forgotten
from meshmart.state.identity import check_project, how_to_accept
from meshmart.state.session import Session
from meshmart.state.tables import LoadState, Provenance, state_type, states_of
from meshmart.state.target import Target


def _provenance(target: Target, step: Step) -> Provenance:
    place = target.source_of(step).place(target.project.root)
    return Provenance(connection=step.connection, place=place, table=step.source_table.lower())


def check_source(target: Target, session: Session) -> list[str]:
    """Stops a read of another source than the last. Returns the tables whose source has moved, if that is accepted.

    One table's `--accept` moves all the tables of its connection.
    """
    request, step, states = session.request, session.step, session.ledger.shared_states()
    check_project(target, session, states)
    if request.as_of:
        return []
    offered, loads = _provenance(target, step), states_of(LoadState, states)
    known = {table: state.provenance for table, state in loads.items() if state.provenance and state.last_batch}
    own = known.get(step.table)
    if own and own.table != offered.table and step.table not in request.accept:
        raise IdentityError(
            f"{step.table} holds the history of the source table {own.table}, and {step.file} now names "
            f"{offered.table}. Nothing was landed. If that is another table, put `source` back and declare it in a "
            f"file of its own. If it is the same one under a new name, go on with {how_to_accept(step.table)}."
        )
    fellows = {table: one for table, one in known.items() if one.connection == step.connection}
    moved = {table: one for table, one in fellows.items() if one.place != offered.place}
    if own and own.place == offered.place:
        return []
    if own and step.table not in fellows:
        moved, fellows = {step.table: own}, {}
    if not moved:
        return []
    if not request.accept & {step.table, *fellows}:
        before = (own or next(iter(moved.values()))).place
        raise IdentityError(
            f"{step.table}: the source {step.connection} is {offered.place}, and the warehouse was loaded from "
            f"{before}. Nothing was landed. If that is a copy or another shop, point the source back, or give it a "
            f"warehouse of its own. If the shop's data has moved there, go on with {how_to_accept(step.table)}."
        )
    return list(moved)


def follow_source(target: Target, session: Session) -> None:
    """Checks the source. After a move each table's next read is whole, since its cursor held for the old place."""
    if moved := check_source(target, session):
        with session.warehouse.transaction():
            for table in moved:
                state = session.ledger.state(table, LoadState)
                assert state.provenance is not None
                state.provenance.place = _provenance(target, session.step).place
                state.restart()
                session.ledger.delete("meta_range", table)
                session.ledger.save_state(table, state)


def claimed_state(target: Target, session: Session) -> LoadState:
    """An ODS table's state, which from now on names this project and source. A new table's is left to be saved."""
    follow_source(target, session)
    project, table, states = session.project, session.table, states_of(LoadState, session.ledger.shared_states())
    state = (states.get(table) or state_type(session.step.kind)()).as_type(LoadState).model_copy(deep=True)
    state.project, declared = lasting_name(project.root), session.step.declaration.columns
    state.storage = str(storage_of(project)) if is_storage_named(project) else state.storage
    state.provenance = state.provenance if session.request.as_of else _provenance(target, session.step)
    # A column keeps its stored values when it leaves the declaration.
    left = (name for name in state.personal or () if name not in declared)
    state.personal = sorted({*left, *(name for name, column in declared.items() if column.personal)})
    if state.personal and not state.last_batch:
        state.forgets_by = take_over_forgotten(session.ledger, table, _provenance(target, session.step), states)
    claimed = {
        name: other.model_copy(update={"project": owner})
        for name, other in states.items()
        if other.project and other.project != (owner := state.project if project.declares(name) else "")
    }
    changed = {name: new for name, new in (claimed | {table: state}).items() if states.get(name, new) != new}
    if changed:
        with session.warehouse.transaction():
            for name, new in changed.items():
                session.ledger.save_state(name, new)
    return state
