"""Keeps the warehouse's own comments equal to the project's descriptions."""

from collections.abc import Iterable

from meshmart.core.fingerprints import fingerprint
from meshmart.engines import Warehouse
from meshmart.engines.comments import Comments
from meshmart.project.graph import Project
from meshmart.project.lineage import Lineage
from meshmart.project.steps import CURRENT
from meshmart.project.tables import keeps_changes
from meshmart.state.ledger import Ledger
from meshmart.state.tables import TableState

_last: Lineage | None = None


def _plain(text: str) -> str:
    """YAML can spell a NUL or half of a surrogate pair, which no engine takes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "\ufffd").strip()


def comments_of(project: Project, table: str, columns: Iterable[str]) -> Comments:
    """Each step of a run asks, so the last project's lineage is kept."""
    global _last
    if not (lineage := _last) or lineage.project is not project:
        lineage = _last = Lineage(project)
    described = {name: _plain(text) for name in columns if (text := lineage.description(table, name))}
    return Comments(_plain(project.steps[table].description), described)


def keep_commented(project: Project, warehouse: Warehouse, table: str, state: TableState) -> None:
    """Asks the warehouse nothing while the descriptions and the columns are as they were."""
    if table not in project.steps or not state.columns:
        return
    comments = comments_of(project, table, [*state.columns, *filter(None, [project.steps[table].date_column])])
    # A view is made anew with its table's columns, and then has no comments on some engines.
    digest = fingerprint(table, comments.table, comments.columns, state.columns) if comments else ""
    if digest == state.commented:
        return
    if all(warehouse.comment(name, comments) for name in (table, *[table + CURRENT] * keeps_changes(state.kind))):
        state.commented = digest
        with warehouse.transaction():
            Ledger(warehouse).save_state(table, state)
