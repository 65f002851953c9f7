"""ODS tables whose declaration has gone, as steps made from their state, so that they are erased like any other."""

from collections.abc import Mapping
from dataclasses import replace

from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.project.tables import Column, SourceTable, is_loaded
from meshmart.state.inventory import undeclared_tables
from meshmart.state.tables import LoadState, TableState


def with_undeclared(project: Project, warehouse: Warehouse, states: Mapping[str, TableState], named: str) -> Project:
    """`named` is the declared table in which the person is forgotten, if there is one."""
    landings = (one for one in undeclared_tables(project, warehouse) if is_loaded(one.kind))
    model = project.steps.get(named)
    stored = {one.name: states[one.name].as_type(LoadState) for one in landings}
    steps = {table: _step(table, state, model) for table, state in stored.items() if state.columns}
    return replace(project, steps=steps | project.steps)


def _step(table: str, state: LoadState, model: Step | None) -> Step:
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
