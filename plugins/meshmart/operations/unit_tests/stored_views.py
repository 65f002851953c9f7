"""Stores a view like a mart, where a test expects rows of it or gives it some."""

from collections.abc import Collection
from dataclasses import replace

from meshmart.project.graph import Project
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import FactTable, SelectTable
from meshmart.project.views import Views


def with_stored_views(project: Project, names: Collection[str]) -> Project:
    """Whatever reads one of these views then reads its table. Names of other things are passed over."""
    views, stored, steps = Views(broken=project.declared_views.broken), dict[str, Step](), dict[str, Step]()
    for name, view in project.views.items():
        select = views.expand(view.select.own)
        if name in names:
            inputs = tuple(dict.fromkeys(map(table_behind, select.inputs)))
            stored[name] = Step(name, "mart", view.file, SelectTable(kind="mart", valid=None), inputs, select)
        else:
            views.sound[name] = replace(view, select=select)
    if not stored:
        return project
    for table, step in project.steps.items():
        if step.select and (read := {name: one for name, one in stored.items() if name in step.select.views}):
            select, declared = views.expand(step.select.own), step.declaration
            masters = [one.master for one in declared.enrich] if isinstance(declared, FactTable) else []
            inputs = tuple(dict.fromkeys([*map(table_behind, select.inputs), *masters]))
            steps, step = steps | read, replace(step, select=select, upstream=inputs)
        steps[table] = replace(step, declared_views=views)
    return replace(project, steps=steps | stored, declared_views=views)
