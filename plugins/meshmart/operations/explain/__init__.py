"""A row's values over time, and the source changes behind each."""

from collections.abc import Sequence

from meshmart.core.errors import DeclarationError, MeshmartError, quoting
from meshmart.core.suggestions import suggestion
from meshmart.operations.explain.built import trail_of_built
from meshmart.operations.explain.landed import trail_of_history, trail_of_landed
from meshmart.operations.explain.row import AskedRow
from meshmart.project.amounts import is_below_a_fact
from meshmart.project.graph import Project
from meshmart.project.steps import Step, table_behind
from meshmart.state.target import Target


@quoting(is_allowed=False)
def explain(target: Target, table: str, key: Sequence[str]) -> list[str]:
    """Gives lines of text, in which personal values are masked."""
    step = _step(target.project, table_behind(table.strip().lower()))
    with target.reading() as warehouse:
        row = AskedRow(target.project, warehouse, step, key)
        trail = (
            trail_of_landed if step.layer == "ods" else trail_of_history if step.kind == "history" else trail_of_built
        )
        if not (lines := list(trail(row))):
            raise MeshmartError(
                f"{step.table} has no row with that {', '.join(row.key)}, and none is on record. "
                "Text is compared exactly, and times are in UTC."
            )
    if step.layer != "ods" and step.kind != "history" and not is_below_a_fact(target.project, step.table):
        sources = " and ".join(step.upstream)
        lines += [
            "",
            f"Restatements are recorded for facts and the tables below them. This one is built from {sources}.",
        ]
    return [f"{step.table}, {row.listed(row.key_values)}", *lines]


def _step(project: Project, name: str) -> Step:
    if broken := project.broken.get(name):
        raise DeclarationError(broken.problem)
    if name in project.views:
        raise MeshmartError(f"{name} is a view, and has no rows of its own. Explain a row of a table that reads it.")
    if name not in project.steps:
        raise MeshmartError(f"There is no table {name}. {suggestion(name, project.steps)}")
    return project.steps[name]
