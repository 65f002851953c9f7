"""ODS tables whose declaration has gone, as steps made from their state, so that they are erased like any other."""

from collections.abc import Mapping
from dataclasses import replace

from meshmart.engines import Warehouse
from meshmart.loads.ods import LOAD_KINDS
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.project.tables import Column, SourceTable
from meshmart.state.inventory import undeclared_tables
from meshmart.state.ledger import TableState


def with_undeclared(project: Project, warehouse: Warehouse, states: Mapping[str, TableState], named: str) -> Project:
    """`named` is the declared table in which the person is forgotten, if there is one."""
    landings = (one for one in undeclared_tables(project, warehouse) if one.kind in LOAD_KINDS)
    model = project.steps.get(named)
    steps = {one.name: _step(one.name, states[one.name], model) for one in landings if states[one.name].columns}
    return replace(project, steps=steps | project.steps)


def _step(table: str, state: TableState, model: Step | None) -> Step:
    """The marks of a declared table hold for the same source columns here. Without any record, all but the key is."""
    known = {one.source or name: one.personal for name, one in model.declaration.columns.items()} if model else {}
    columns = {}
    for name, type in state.columns.items():
        source = state.landed[name].source
        if state.personal is None:
            is_personal = known.get(source, name not in state.key)
        else:
            is_personal = name in state.personal or known.get(source, False)
        columns[name] = Column.model_construct(type=type, source=source, personal=is_personal)
    source_table = state.provenance.table if state.provenance else None
    declaration = SourceTable.model_construct(
        kind=state.kind, key=tuple(state.key), columns=columns, source=source_table
    )
    return Step(table, state.kind, f"{table}, which is no longer declared", declaration)


def landings_of(table: str, states: Mapping[str, TableState]) -> set[str]:
    """The ODS tables that a stored table was last built from."""
    reached = [table]
    for name in reached:
        reached += [used for used in (states[name].used if name in states else ()) if used not in reached]
    return {name for name in reached if name.startswith("ods_")}
