"""Records how each table was declared at its last run, so that an edit can be named field by field."""

from collections.abc import Collection

from pydantic import BaseModel

from meshmart.connections.urls import safe_name
from meshmart.core.fingerprints import fingerprint
from meshmart.engines import Warehouse
from meshmart.project.graph import Project
from meshmart.project.privacy import relations
from meshmart.project.steps import Step
from meshmart.state.ledger import Ledger
from meshmart.state.tables import Declared, TableState

SELECT = "SELECT"


def _given(document: BaseModel, without: Collection[str] = ()) -> dict[str, object]:
    """With what a dump leaves out. Without defaults, so that a field which a later version adds is no edit."""
    fields = type(document).model_fields.items()
    values = ((field.alias or name, getattr(document, name), field) for name, field in fields if name not in without)
    given = {name: _spelled(value) for name, value, field in values if value != field.default}
    return given | (document.model_extra or {})


def _spelled(value: object) -> object:
    if isinstance(value, BaseModel):
        return _given(value, without=["description"])
    if isinstance(value, dict):
        # The order counts too.
        return [(name, _spelled(one)) for name, one in value.items()]
    return list(map(_spelled, value)) if isinstance(value, tuple) else value


def digests_of(project: Project, step: Step) -> dict[str, str]:
    table, settings = step.declaration, project.settings
    parts = _given(table, without=["stream", "select"])
    parts["description"] = (
        table.description,
        [(c, one.description) for c, one in table.columns.items() if one.description],
    )
    parts["timezone in meshmart.yaml"] = settings.timezone
    parts.setdefault("bad_rows", _spelled(settings.bad_rows))
    if step.layer == "ods":
        parts["sources in meshmart.yaml"] = safe_name(settings.sources.get(step.connection, ""))
    if step.select:
        selects = {SELECT: step.select} | {f"{SELECT} of {name}": view for name, view in step.select.views.items()}
        parts |= {name: select.own.written.sql("mysql", comments=False) for name, select in selects.items()}
    if step.kind == "calendar":
        parts |= {"weekend in meshmart.yaml": settings.weekend, "holidays in meshmart.yaml": settings.holidays}
    return {name: fingerprint(value)[:12] for name, value in parts.items()}


def last_declared(state: TableState) -> Declared | None:
    """None if the table has been redefined since, as the live loop may do, or was last run by an older meshmart."""
    declared = state.declared
    return declared if declared and declared.fingerprint == state.fingerprint else None


def note_declared(project: Project, warehouse: Warehouse, table: str, state: TableState) -> None:
    """After a step that went well."""
    step = project.steps.get(table)
    # One that waits for another flow still has the rows of its former declaration.
    if not step or (step.layer != "ods" and state.used.keys() != {*step.upstream}):
        return
    declared = Declared(
        fingerprint=state.fingerprint,
        digests=digests_of(project, step),
        hidden=list(filter(relations(project)[table].hides, state.columns)),
    )
    if declared != state.declared:
        state.declared = declared
        with warehouse.transaction():
            Ledger(warehouse).save_state(table, state)
