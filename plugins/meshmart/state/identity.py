"""Keeps a table's history with the project, the source and the ODS tables that it came from."""

from collections.abc import Mapping
from pathlib import Path

from meshmart.core.errors import IdentityError
from meshmart.project.steps import Step
from meshmart.runtime.run import Run, Session
from meshmart.sources.files import FolderSource
from meshmart.state.inventory import foreign_names
from meshmart.state.ledger import Provenance, TableState

States = Mapping[str, TableState]

_FOLDER = "a folder of exports"
_USUAL_PORTS = {"mysql": 3306, "mariadb": 3306, "postgresql": 5432, "mssql": 1433, "oracle": 1521}
_THIS_MACHINE = ("", "127.0.0.1", "::1")


def _accepting(table: str) -> str:
    return f"`meshmart run --accept {table}` or in the trigger form"


def refuse_foreign(session: Session, state: TableState) -> None:
    for name in foreign_names(session.warehouse.tables(), session.table, session.step.kind, state):
        raise session.step.mistake(
            f"the warehouse has a table or view {name} that meshmart did not make. Rename one of them."
        )


def provenance_of(run: Run, step: Step) -> Provenance:
    """Without the login, and without the project's own folder, which changes with each deployment."""
    source = run.source_of(step)
    if isinstance(source, FolderSource):
        place = _FOLDER
    elif (url := source.url).get_backend_name() == "sqlite":
        file, root = Path(url.database or ""), run.project.root
        place = str(file.relative_to(root) if file.is_relative_to(root) else file)
    else:
        host = (url.host or "").lower()
        port = url.query.get("unix_socket") or url.port or _USUAL_PORTS.get(url.get_backend_name(), "")
        place = f"{'localhost' if host in _THIS_MACHINE else host}:{port}/{url.database or ''}"
    return Provenance(connection=step.connection, place=place, table=step.source_table.lower())


def check_project(session: Session, states: States) -> None:
    """A project that is moved takes its tables along. One in another folder that lacks them may be another."""
    run = session.run
    strange = [
        table
        for table, state in states.items()
        if table not in run.project.steps and state.project not in ("", str(run.project.root))
    ]
    if strange and not run.accept:
        raise IdentityError(
            f"The warehouse {run.connections.warehouse_name} holds {', '.join(strange)}, loaded by the project in "
            f"{states[strange[0]].project} and not declared here. Nothing was changed. If this is another project, "
            "give it a warehouse of its own in MESHMART_WAREHOUSE. If it is the same one, go on with "
            f"{_accepting(session.table)}."
        )


def check_source(session: Session) -> None:
    """Stops a read of another source than the last. One table's `--accept` moves all the tables of its connection."""
    run, step, states = session.run, session.step, session.ledger.states()
    check_project(session, states)
    if run.as_of:
        return
    offered = provenance_of(run, step)
    known = {table: state.provenance for table, state in states.items() if state.provenance and state.last_batch}
    own = known.get(step.table)
    if own and own.table != offered.table and step.table not in run.accept:
        raise IdentityError(
            f"{step.table} holds the history of the source table {own.table}, and {step.file} now names "
            f"{offered.table}. Nothing was landed. If that is another table, put `source` back and declare it in a "
            f"file of its own. If it is the same one under a new name, go on with {_accepting(step.table)}."
        )
    fellows = {table: one for table, one in known.items() if one.connection == step.connection}
    moved = {table: one for table, one in fellows.items() if one.place != offered.place}
    if own and own.place == offered.place:
        return
    if own and step.table not in fellows:
        moved, fellows = {step.table: own}, {}
    if not moved:
        return
    if not run.accept & {step.table, *fellows}:
        before = (own or next(iter(moved.values()))).place
        raise IdentityError(
            f"{step.table}: the source {step.connection} is {offered.place}, and the warehouse was loaded from "
            f"{before}. Nothing was landed. If that is a copy or another shop, point the source back, or give it a "
            f"warehouse of its own. If the shop's data has moved there, go on with {_accepting(step.table)}."
        )
    if run.mode != "compare":
        _move(session, {table: states[table] for table in moved}, offered.place)


def _move(session: Session, states: States, place: str) -> None:
    """Cursors, checksums and positions hold for the old place, so each table's next read is whole."""
    with session.warehouse.transaction():
        for table, state in states.items():
            assert state.provenance is not None
            state.provenance.place = place
            state.cursor = state.checksum = state.position = None
            session.ledger.delete("meta_range", table)
            session.ledger.save_state(table, state)


def claimed_state(session: Session) -> TableState:
    """An ODS table's state, which from now on names this project and source. A new table's is left to be saved."""
    run, table, states = session.run, session.table, session.ledger.states()
    if run.mode == "compare":
        return states.get(table) or TableState()
    state, declared = (states.get(table) or TableState()).model_copy(), session.step.declaration.columns
    state.project = str(run.project.root)
    state.provenance = state.provenance if run.as_of else provenance_of(run, session.step)
    # A column keeps its stored values when it leaves the declaration.
    left = (name for name in state.personal or () if name not in declared)
    state.personal = sorted({*left, *(name for name, column in declared.items() if column.personal)})
    claimed = {
        name: other.model_copy(update={"project": state.project if name in run.project.steps else ""})
        for name, other in states.items()
        if other.project
    }
    changed = {name: new for name, new in (claimed | {table: state}).items() if states.get(name, new) != new}
    if changed:
        with session.warehouse.transaction():
            for name, new in changed.items():
                session.ledger.save_state(name, new)
    return state


def check_lineage(session: Session, states: States) -> None:
    """A DW table may gain a join or lose one. Exchanging an ODS table for another exchanges its history."""
    step, project = session.step, session.run.project
    if step.layer != "dw" or step.kind == "calendar" or step.table in session.run.accept:
        return
    before, after = _landings_used(step.table, states), set(project.landings_above(step.table))
    if before - after and after - before:
        old, new = ", ".join(sorted(before - after)), ", ".join(sorted(after - before))
        raise IdentityError(
            f"{step.table} was built from {old}, and {step.file} now builds it from {new}, so it would lose the "
            f"history that only {old} holds. Nothing of it was changed. To keep that, put the former name back. "
            f"To build it from {new} alone, go on with {_accepting(step.table)}."
        )


def _landings_used(table: str, states: States) -> set[str]:
    reached = [table]
    for name in reached:
        reached += [used for used in (states[name].used if name in states else ()) if used not in reached]
    return {name for name in reached if name.startswith("ods_")}
