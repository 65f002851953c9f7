"""Which tables the project declares otherwise than the warehouse has them."""

from collections.abc import Mapping
from dataclasses import dataclass

from meshmart.builds.registry import build_for
from meshmart.core.column_types import TIMESTAMP, Columns, sized_key
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.engines import Warehouse
from meshmart.loads.drift import declared_sources
from meshmart.loads.landing import load_fingerprint
from meshmart.project.graph import Project
from meshmart.project.steps import Step
from meshmart.state.declared import digests_of, last_declared
from meshmart.state.ledger import Ledger
from meshmart.state.request import Request
from meshmart.state.session import Session
from meshmart.state.tables import LoadState, TableState

_OF_HISTORY = {"history", "surrogate_key", "track", "ignore", "import"}
_NOT_OF_LANDING = {"description", "audits", "serve", "flow", "collations"}


@dataclass(frozen=True)
class Edit:
    fields: tuple[str, ...] = ()
    """Empty where they are not known, or where it is another table's declaration that redefines this one."""
    is_new: bool = False
    redefines: bool = True
    """Whether its rows have to be computed, or read, again."""


def edits_of(project: Project, warehouse: Warehouse) -> dict[str, Edit]:
    """A table that is only below an edited one has no edit of its own."""
    states, edits = Ledger(warehouse).states(), dict[str, Edit]()
    follows = set[str]()
    for table, step in project.steps.items():
        state = states.get(table) or TableState()
        if not state.columns:
            edit = Edit(is_new=True)
        elif step.layer == "ods":
            edit = _of_landing(project, step, state.as_type(LoadState))
        else:
            edit = Edit(_fields(project, step, state), redefines=_is_redefined(project, step, warehouse))
        if edit.is_new or edit.fields or (edit.redefines and table not in follows):
            edits[table] = edit
        if edit.redefines and step.layer != "ods":
            follows.update(project.below(table))
    return edits


def _fields(project: Project, step: Step, state: TableState) -> tuple[str, ...]:
    if not (declared := state.declared if step.layer == "ods" else last_declared(state)):
        return ()
    now = digests_of(project, step)
    return tuple(name for name in now | declared.digests if now.get(name) != declared.digests.get(name))


def _is_redefined(project: Project, step: Step, warehouse: Warehouse) -> bool:
    try:
        return build_for(Session(project, Request(), step, warehouse)).is_redefined
    except UnreachableError:
        raise
    except MeshmartError:
        # It does not fit its inputs as they are stored. Its own step says how, if that is still so by then.
        return True


def _of_landing(project: Project, step: Step, state: LoadState) -> Edit:
    fields = tuple(name for name in _fields(project, step, state) if name not in _OF_HISTORY)
    redefines = (
        # Without a record of its declaration, an edit cannot be ruled out.
        not state.declared
        or bool({*fields} - _NOT_OF_LANDING)
        or (state.kind, state.key, state.columns) != (step.kind, [*step.declaration.key], landing_columns(step, state))
        # A table that has had nothing to read has no fingerprint.
        or (bool(state.fingerprint or state.last_batch) and state.fingerprint != load_fingerprint(project, step))
    )
    return Edit(fields, redefines=redefines)


def landing_columns(step: Step, state: LoadState) -> Columns:
    """Those that an ODS table has after its next read, as far as that can be told without the source."""
    sources, stored = declared_sources(step.declaration), state.columns
    declared = {
        name: (stored[name] if name in stored and stored[name].is_time else TIMESTAMP)
        if type.kind == "date or timestamp"
        else type
        for name, type in step.declaration.types.items()
    }
    others = (name for name, landed in state.landed.items() if landed.source not in sources.values())
    return sized_key(declared | {name: stored[name] for name in others if name not in declared}, step.declaration.key)


def redefined_tables(project: Project, edits: Mapping[str, Edit]) -> set[str]:
    """The DW and DM tables that cannot be taken as they are: the redefined and the broken ones, and those below."""
    edited = [table for table, edit in edits.items() if edit.redefines and project.steps[table].layer != "ods"]
    broken = (table for table, one in project.broken.items() if one.layer != "ods")
    return {*edited, *broken, *(name for table in edited for name in project.below(table))}
