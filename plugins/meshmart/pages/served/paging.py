"""One page of a served table."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError
from meshmart.pages.served.copies import ServedTable
from meshmart.project.graph import Project
from meshmart.project.privacy import MASK, relations

USUAL_ROWS, MOST_ROWS = 1_000, 10_000


class NotPublishedError(MeshmartError):
    """The table has not been loaded since it was marked as served."""


class CopyGoneError(MeshmartError):
    """The client has to begin again."""


class Page(BaseModel):
    table: str
    copy_id: str
    as_of: datetime | None
    age_seconds: int | None
    total_rows: int
    offset: int
    rows: list[dict[str, Any]]

    @property
    def next_offset(self) -> int | None:
        end = self.offset + len(self.rows)
        return end if end < self.total_rows else None


def page_of(project: Project, table: str, copy_id: str | None = None, offset: int = 0, limit: int = USUAL_ROWS) -> Page:
    """Of the current copy, or of the one with which the client began."""
    served = ServedTable(project, table)
    copy = next((copy for copy in served.copies() if copy_id in (None, copy.id)), None)
    try:
        rows = served.read(copy, offset, limit) if copy else []
    except FileNotFoundError:
        copy = None
    if copy is None:
        if copy_id is not None:
            raise CopyGoneError(f"That copy of {table} is no longer kept. Begin again at the first page.")
        flows = " or ".join(sorted(project.flows_of[table]))
        raise NotPublishedError(f"{table} has not been published yet. It will be after a run of {flows}.")
    # A column may have been marked since the copy was written.
    hidden = list(filter(relations(project)[table].hides, rows[0] if rows else ()))
    return Page(
        table=table,
        copy_id=copy.id,
        as_of=copy.as_of and copy.as_of.replace(tzinfo=UTC),
        # An export dated today is stamped at the coming midnight.
        age_seconds=max(0, int((now() - copy.as_of).total_seconds())) if copy.as_of else None,
        total_rows=copy.rows,
        offset=offset,
        rows=[row | {name: MASK for name in hidden if row.get(name) is not None} for row in rows],
    )
