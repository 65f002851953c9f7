"""Sets a warehouse up, and brings one in an older stored format up to date by ordered steps."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date

from meshmart.core.business_time import FIRST_DAY, LAST_DAY
from meshmart.core.column_types import Columns
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import Sql, sql
from meshmart.engines import Warehouse
from meshmart.state.ledger import Ledger
from meshmart.state.schema import FORMAT_VERSION, META
from meshmart.state.tables import FactState


@dataclass(frozen=True)
class Step:
    """A change to one meta_* table, which is rewritten and swapped in. A new table needs no step.

    A step is due while the table lacks the columns that it adds. One that adds none goes by the format's number, and
    may run twice after a crash.
    """

    format: int
    table: str
    adds: Mapping[str, str] = field(default_factory=dict)
    """Each new column, with SQL for its value in a stored row."""
    changes: Mapping[str, str] = field(default_factory=dict)
    """Likewise for columns that stay. A column that the table no longer has is dropped."""
    former_types: Columns = field(default_factory=dict)
    """Of the columns that it drops or retypes."""


STEPS = (
    Step(3, "meta_batch", adds={"load_id": "NULL", "read_at": "NULL"}),
    Step(3, "meta_check", adds={"wrong_rows": "NULL"}),
    Step(
        4,
        "meta_range",
        adds={"key_sum": "nullif(regexp_extract(checksum, ':(.+)', 1), '')"},
        changes={"checksum": "nullif(regexp_extract(checksum, '^([^:]*)', 1), '')"},
    ),
)


def _due(table: str, version: int, stored: Collection[str]) -> list[Step]:
    steps = (step for step in STEPS if step.table == table)
    return [step for step in steps if (not step.adds.keys() <= {*stored} if step.adds else version < step.format)]


def stored_types(table: str, version: int, stored: Collection[str]) -> Columns:
    """Of a meta_* table's columns, in a warehouse that may not have been migrated."""
    types = dict(META[table].columns)
    for step in reversed(_due(table, version, stored)):
        types |= step.former_types
    return {name: types[name] for name in stored}


def migrated(table: str, version: int, stored: Collection[str], rows: Sql) -> Sql:
    """Takes a stage query for a meta_* table's stored rows, and gives one for them in today's format."""
    names = list(stored)
    for step in _due(table, version, stored):
        given = {name: sql("{c}", c=name) for name in names} | {
            c: Sql(v) for c, v in {**step.changes, **step.adds}.items()
        }
        values, names = [sql("{value} AS {c}", value=value, c=c) for c, value in given.items()], list(given)
        rows = sql("SELECT {values} FROM ({rows}) AS stored", values=values, rows=rows)
    casts = [sql("CAST({c} AS {type}) AS {c}", c=name, type=type) for name, type in META[table].columns.items()]
    return sql("SELECT {casts} FROM ({rows}) AS stored", casts=casts, rows=rows)


def drop_unusable_days(warehouse: Warehouse) -> None:
    """Formats 1 and 2 could hold business dates that no run can use. Their tables are then built anew.

    Part of a transaction.
    """
    ledger = Ledger(warehouse)
    states = ledger.states()
    for (table,) in ledger.warehouse.rows(sql("SELECT DISTINCT table_name FROM meta_day")):
        state = states.get(table)
        if state and table.startswith("ods_"):
            continue
        first, last = (date.min, date.max) if state and not isinstance(state, FactState) else (FIRST_DAY, LAST_DAY)
        unusable = sql("day NOT BETWEEN {first} AND {last}", first=first, last=last)
        query = "SELECT COUNT(*) FROM meta_day WHERE table_name = {table:value} AND {unusable}"
        if ledger.warehouse.value(sql(query, table=table, unusable=unusable)):
            ledger.delete("meta_day", table, unusable)
            if state:
                ledger.save_state(table, state.model_copy(update={"fingerprint": ""}))


def refuse_newer(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise MeshmartError(
            f"{what} is stored in format {version}, and this meshmart knows formats up to {FORMAT_VERSION}. "
            "Upgrade meshmart."
        )


def _refuse_foreign(warehouse: Warehouse, table: str) -> None:
    """A table of the state is known by its columns, since it is there before anything can record it."""
    if shape := META.get(table.lower()):
        migrating = {name for step in STEPS if step.table == table for name in (*step.adds, *step.former_types)}
        if not set(warehouse.state.column_names(table)) ^ set(shape.columns) <= migrating:
            raise MeshmartError(
                f"The warehouse has a table or view {table} that meshmart did not make, and meshmart needs that name. "
                "Rename it, or use another database."
            )


def stored_version(warehouse: Warehouse) -> int | None:
    """None for a warehouse that has not been set up to the end."""
    if "meta_format" not in warehouse.tables():
        return None
    names, rows = warehouse.query(sql("SELECT * FROM meta_format"))
    versions = [row[0] for row in rows]
    if names != ["version"]:
        _refuse_foreign(warehouse, "meta_format")
    version: int | None = max(versions, default=None)
    refuse_newer(version or 0, "The warehouse")
    return version


def set_up(warehouse: Warehouse) -> None:
    """The format's number is written last, so that a crash leaves the rest to the next writer."""
    if (version := stored_version(warehouse) or 0) == FORMAT_VERSION:
        return
    state = warehouse.state
    present = state.tables()
    for table in sorted(present):
        _refuse_foreign(warehouse, table)
    for table, shape in META.items():
        if table in present and _due(table, version, stored := state.column_names(table)):
            query = sql("SELECT {names} FROM {table}", names=stored, table=table)
            rows = state.pull(query, stored_types(table, version, stored)).rows
            state.replace_table(table, shape, migrated(table, version, stored, rows))
        warehouse.create_table(table, shape)
    with warehouse.transaction():
        drop_unusable_days(warehouse)
        warehouse.execute(sql("INSERT INTO meta_format VALUES ({version})", version=FORMAT_VERSION))
