"""What a database's catalog says about a table."""

from collections.abc import Sequence
from dataclasses import replace

from meshmart.core.column_names import free_name
from meshmart.core.errors import MeshmartError, SourceError
from meshmart.operations.add.proposal import Proposal, Wishes
from meshmart.project.collations import collation_in
from meshmart.project.file_format import FileFormat
from meshmart.project.shards import ORIGIN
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
    return _of_shards(proposal, layout) if layout.shards else proposal


def proposal_for(table: DatabaseTable, key: Sequence[str] = (), cursor: str | None = None) -> Proposal:
    types, key = {column.name: column.type for column in table.layout.columns}, list(key or table.layout.key)
    stamped = _set_on_update(table.parts[0])
    own, comments = table.parts[0].comments()
    return Proposal(
        types,
        key,
        cursor,
        stamped=stamped,
        collations=_key_collations(table.layout, key),
        description=(own or "").strip(),
        descriptions={name.strip().lower(): text.strip() for name, text in comments.items() if text},
    )


def _of_shards(proposal: Proposal, layout: Layout) -> Proposal:
    """The origin goes last in the key, so that the warehouse finds ranges of ids by that key's index."""
    shards = layout.shards
    uneven = [name for name in proposal.types if name != ORIGIN and not all(name in one.natives for one in shards)]
    for name in {*proposal.key, proposal.cursor}.intersection(uneven):
        lacking = next(one.name for one in shards if name not in one.natives)
        raise SourceError(f"The shard {lacking} has no column {name}.")
    origin = free_name("shard", proposal.types)
    notes = [f"The shards are {', '.join(one.name for one in shards)}. The column {origin} says which a row is from."]
    if uneven:
        notes.append(f"Not declared, as some shards lack them: {', '.join(uneven)}. They land as NULL for those.")
    return replace(
        proposal,
        types={name: type for name, type in proposal.types.items() if name not in uneven},
        key=sorted(proposal.key, key=ORIGIN.__eq__),
        names={ORIGIN: origin},
        stamped=[name for name in proposal.stamped if name not in uneven],
        collations={name: collation for name, collation in proposal.collations.items() if name not in uneven},
        notes=notes,
    )


def _set_on_update(table: DatabaseTable) -> list[str]:
    """The columns with ON UPDATE CURRENT_TIMESTAMP."""
    if table.connection.dialect.name not in ("mysql", "mariadb"):
        return []
    query = """SELECT column_name FROM information_schema.columns
               WHERE table_schema = COALESCE(%s, DATABASE()) AND table_name = %s AND extra LIKE %s
               ORDER BY ordinal_position"""
    database = table.table.schema and str(table.table.schema)
    found = table.connection.exec_driver_sql(query, (database, str(table.table.name), "%on update%"))
    return [name.strip().lower() for (name,) in found]


def _key_collations(layout: Layout, key: Sequence[str]) -> dict[str, str]:
    found = {column.name: collation_in(column.native) for column in layout.columns if column.type.kind == "text"}
    return {name: collation for name, (collation, is_key) in found.items() if collation and (is_key or name in key)}
