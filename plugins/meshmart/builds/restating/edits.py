"""A table's definition part by part, so that a later run can say what was edited."""

from functools import partial

from meshmart.core.fingerprints import fingerprint
from meshmart.project.graph import Project, settings_file
from meshmart.project.selects import Select
from meshmart.project.settings import SETTINGS_FILE
from meshmart.project.steps import Step
from meshmart.state.restatements.model import Cause
from meshmart.state.tables import Definition

NO_PART_OF_ROWS = {"description", "bad_rows", "audits", "connection", "flow"}
MEASURE = "measures."


def _digest(select: Select | None) -> str:
    return fingerprint(select.own.written.sql("mysql", comments=False)) if select else ""


def definition_of(project: Project, step: Step) -> Definition:
    """A measure is kept as it is written, and any other field as a digest."""
    fields = step.declaration.model_dump(exclude=NO_PART_OF_ROWS | {"indexes", "serve", "stream", "select"})
    declared = {MEASURE + name: formula for name, formula in fields.pop("measures", {}).items()}
    declared |= {f"columns.{name}": str(type) for name, type in step.declaration.types.items()}
    declared |= {name: fingerprint(value) for name, value in (fields | {"columns": step.declaration.required}).items()}
    views = {name: _digest(view) for name, view in (step.select.views if step.select else {}).items()}
    return Definition(declared=declared, timezone=project.settings.timezone, select=_digest(step.select), views=views)


def edits_between(project: Project, step: Step, old: Definition | None, new: Definition) -> list[Cause]:
    """Nothing, where only the columns of its inputs or meshmart itself have changed."""
    edit = partial(Cause, "edit", step.table)
    if old is None:
        return [edit(file=f"{step.file}, or of its SQL or its inputs")]
    edits = []
    for name in old.declared | new.declared:
        if (before := old.declared.get(name)) != (after := new.declared.get(name)):
            edits.append(edit(file=step.file, changes=((name, before, after) if "." in name else (name, None, None),)))
    if old.timezone != new.timezone:
        file = settings_file(project.root) or SETTINGS_FILE
        edits.append(edit(file=file, changes=(("timezone", old.timezone, new.timezone),)))
    if select := step.select:
        edits += [edit(file=select.file)] if old.select != new.select else []
        views = (name for name, digest in new.views.items() if old.views.get(name, digest) != digest)
        edits += [edit(file=select.views[name].file) for name in views]
    return edits


def field_of(edit: Cause) -> str:
    """Empty for a SELECT."""
    return edit.changes[0][0] if edit.changes else ""
