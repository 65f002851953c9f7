"""What a database's catalog says about a table."""

from collections.abc import Sequence

from meshmart.core.errors import MeshmartError, SourceError
from meshmart.operations.add.proposal import Proposal, Wishes
from meshmart.project.collations import collation_in
from meshmart.project.file_format import FileFormat
from meshmart.sources.base import Layout
from meshmart.sources.database import DatabaseSource, DatabaseTable


def propose(source: DatabaseSource, wishes: Wishes) -> Proposal:
    if wishes.file != FileFormat() or wishes.exports or wishes.window or wishes.texts:
        raise MeshmartError(f"The source {wishes.connection} is a database. Leave out the options for exported files.")
    with source.open(wishes.table) as opened:
        layout, proposal = opened.layout, proposal_for(opened, wishes.key, wishes.cursor)
    for column in filter(None, [*proposal.key, wishes.cursor]):
        if column not in proposal.types:
            raise SourceError(f"{wishes.table} has no column {column}. ", layout.hint(column, may_quote=False))
    return proposal


def proposal_for(table: DatabaseTable, key: Sequence[str] = (), cursor: str | None = None) -> Proposal:
    types, key = {column.name: column.type for column in table.layout.columns}, list(key or table.layout.key)
    return Proposal(types, key, cursor, stamped=_set_on_update(table), collations=_key_collations(table.layout, key))


def _set_on_update(table: DatabaseTable) -> list[str]:
    """The columns with ON UPDATE CURRENT_TIMESTAMP."""
    if table.connection.dialect.name not in ("mysql", "mariadb"):
        return []
    query = """SELECT column_name FROM information_schema.columns
               WHERE table_schema = DATABASE() AND table_name = %s AND extra LIKE %s ORDER BY ordinal_position"""
    found = table.connection.exec_driver_sql(query, (str(table.table.name), "%on update%"))
    return [name.strip().lower() for (name,) in found]


def _key_collations(layout: Layout, key: Sequence[str]) -> dict[str, str]:
    found = {column.name: collation_in(column.native) for column in layout.columns if column.type.kind == "text"}
    return {name: collation for name, (collation, is_key) in found.items() if collation and (is_key or name in key)}
