"""Reads the tables, keys and foreign keys of a database."""

import warnings
from collections.abc import Sequence

import sqlalchemy as sa

from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.operations.add.from_database import proposal_for
from meshmart.operations.add.star.evidence import Evidence
from meshmart.operations.add.star.names import endings, snake
from meshmart.operations.add.star.references import add_declared, add_inferred
from meshmart.operations.add.star.schema import Table
from meshmart.sources.database import DatabaseSource, DatabaseTable

_OPAQUE = ("blob", "bytea", "image")


def survey(source: DatabaseSource, evidence: Evidence) -> tuple[list[Table], dict[str, str]]:
    """The tables, and the reason for each that is left out."""
    inspector = sa.inspect(evidence.connection)
    names, views = source.contents(evidence.connection)
    tables, foreign_keys, left_out = (
        [],
        [],
        dict.fromkeys(views, "views repeat the rows of tables. `add TABLE` declares one"),
    )
    with warnings.catch_warnings():
        # About types that SQLAlchemy does not know. The source's own reading of the types is what counts.
        warnings.simplefilter("ignore", sa.exc.SAWarning)
        for name in names:
            try:
                with source.open(name) as opened:
                    list(opened.read(list(opened.columns), sa.false()))
                    table = _table(name, opened)
            except UnreachableError:
                raise
            except MeshmartError as error:
                left_out[name] = str(error).rstrip(".")
                continue
            tables.append(table)
            place, is_whole = (str(table.clause.name), table.clause.schema), not opened.layout.is_partial
            foreign_keys.append(inspector.get_foreign_keys(*place) if is_whole else [])
            if is_whole:
                columns = inspector.get_columns(*place)
                table.nullable -= {one["name"].strip().lower() for one in columns if not one["nullable"]}
            _look_at_rows(table, opened, evidence, source.has_loose_types)
            if not table.key and is_whole:
                _find_key(table, _unique_columns(inspector, *place), evidence)
    for table, keys in zip(tables, foreign_keys, strict=True):
        add_declared(table, keys, tables)
    add_inferred(tables, evidence)
    return tables, left_out


def _table(name: str, opened: DatabaseTable) -> Table:
    words = {column: snake(str(real.name)) for column, real in zip(opened.columns, opened.table.c, strict=True)}
    opaque = {
        column.name
        for column in opened.layout.columns
        if column.native.endswith(_OPAQUE) or (column.is_strict and not column.native)
    }
    nullable = set(words) - set(opened.layout.key)
    return Table(name, proposal_for(opened), opened.table, opened.columns, words, nullable, opaque)


def _look_at_rows(table: Table, opened: DatabaseTable, evidence: Evidence, has_loose_types: bool) -> None:
    table.rows = evidence.rows(table)
    if has_loose_types:
        for name, type in evidence.loose_types(table).items():
            table.types[name] = type
            table.notes.append(f"{name} is declared as {type}, by its values")
    texts = [name for name, native in opened.native.items() if isinstance(native, sa.String)]
    table.proposal.with_emails = evidence.with_emails(table, texts)


def _unique_columns(inspector: sa.Inspector, table: str, schema: str | None) -> list[list[str]]:
    found = [one["column_names"] for one in inspector.get_unique_constraints(table, schema)]
    return sorted(([name.strip().lower() for name in names] for names in found), key=len)


def _find_key(table: Table, unique: Sequence[Sequence[str]], evidence: Evidence) -> None:
    usual = ("id", f"{endings(table.entity)[0]}id")
    named = [[name] for name, words in table.words.items() if table.rows and words.replace("_", "") in usual]
    for columns in [*unique, *named]:
        if columns and table.opaque.isdisjoint(columns) and evidence.is_key(table, columns):
            table.proposal.key = list(columns)
            table.notes.append(f"it has no primary key, and no two rows share {', '.join(columns)}, which is taken")
            return
