"""Keeps a table's history with the project and the ODS tables that it came from."""

from collections.abc import Mapping

from meshmart.connections.locations import lasting_name
from meshmart.core.errors import IdentityError
from meshmart.state.inventory import foreign_names
from meshmart.state.session import Session
from meshmart.state.stale_files import refuse_stale_files
from meshmart.state.tables import LoadState, TableState, landings_of, states_of
from meshmart.state.target import Target

States = Mapping[str, TableState]


def how_to_accept(table: str) -> str:
    return f"`meshmart run --accept {table}` or in the trigger form"


def refuse_foreign(session: Session, state: TableState) -> None:
    for name in foreign_names(session.warehouse.tables(), session.table, session.step.kind, state):
        raise session.step.mistake(
            f"the warehouse has a table or view {name} that meshmart did not make. Rename one of them."
        )


def check_project(target: Target, session: Session, states: States) -> None:
    """A project that is moved takes its tables along. One in another folder that lacks them may be another."""
    refuse_stale_files(session, states)
    project, loads = session.project, states_of(LoadState, states)
    strange = [
        table
        for table, state in loads.items()
        if not project.declares(table) and state.project not in ("", lasting_name(project.root))
    ]
    # A plan or an environment is often made from another checkout, and takes nothing over.
    if strange and target.is_production and not session.request.accept:
        raise IdentityError(
            f"The warehouse {target.connections.warehouse_name} holds {', '.join(strange)}, loaded by the project in "
            f"{loads[strange[0]].project} and not declared here. Nothing was changed. If this is another project, "
            "give it a warehouse of its own in MESHMART_WAREHOUSE. If it is the same one, go on with "
            f"{how_to_accept(session.table)}, or first with `meshmart rename {strange[0]} NEW` or "
            f"`meshmart drop {strange[0]}`."
        )


def check_lineage(session: Session, states: States) -> None:
    """A DW table may gain a join or lose one. Exchanging an ODS table for another exchanges its history."""
    step, project = session.step, session.project
    if step.layer != "dw" or step.kind == "calendar" or step.table in session.request.accept:
        return
    before, after = landings_of(step.table, states), set(project.landings_above(step.table))
    if before - after and after - before:
        old, new = ", ".join(sorted(before - after)), ", ".join(sorted(after - before))
        raise IdentityError(
            f"{step.table} was built from {old}, and {step.file} now builds it from {new}, so it would lose the "
            f"history that only {old} holds. Nothing of it was changed. If it is the same table under a new "
            f"name, keep its history with `meshmart rename {min(before - after)} {min(after - before)}`. To build it "
            f"from {new} alone, go on with {how_to_accept(step.table)}, or with `meshmart drop {min(before - after)}`."
        )
