"""Says which changes make a fact be computed whole, and why."""

from collections.abc import Iterator

from meshmart.builds.catalog import Catalog
from meshmart.core.findings import Finding
from meshmart.project.steps import Step, table_behind
from meshmart.project.tables import FactTable, keeps_changes


def unfollowed_joins(catalog: Catalog, step: Step) -> Iterator[Finding]:
    if not isinstance(step.declaration, FactTable) or not step.select or len(step.select.inputs) < 2:
        return
    fact = catalog.fact(step)
    tree = catalog.join_tree(step, fact.all, fact.driver)
    for name in dict.fromkeys(step.select.inputs):
        other = catalog.project.steps[table_behind(name)]
        if not tree:
            reason = (
                "no column of its key is passed on unchanged from an input. Pass one on in each branch of "
                f"{step.select.file}, outside any LIMIT, and in each GROUP BY and PARTITION BY"
            )
        elif not tree.is_tied(name):
            reason = (
                f"{step.select.file} does not tie that table to the fact's rows. Join it by `=` between two columns of "
                "like type, with JOIN or LEFT JOIN. Inside a subquery, keep that column in each GROUP BY and "
                "PARTITION BY, and use no LIMIT"
            )
        elif other.layer == "ods" and not keeps_changes(other.kind):
            reason = f"a {other.kind} table does not say which rows it lost. If it often changes, load it as a zipper"
        else:
            continue
        yield Finding("warning", "project", f"{step.table} is computed whole when {other.table} changes: {reason}.")
