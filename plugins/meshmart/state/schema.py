"""The meta_* tables, and the version of the format in which a warehouse is stored."""

from meshmart.core.column_types import BOOLEAN, DATE, DOUBLE, INTEGER, NAME, TEXT, TIMESTAMP, ColumnType
from meshmart.core.errors import MeshmartError
from meshmart.core.statements import sql
from meshmart.engines import Shape, Warehouse

FORMAT_VERSION = 3
"""Format 1 lacks meta_forgotten, and format 2 the columns `load_id` and `read_at` of meta_batch, and
`wrong_rows` of meta_check."""

_ADDED_COLUMNS = {"meta_batch": {"load_id", "read_at"}, "meta_check": {"wrong_rows"}}
_WORD = ColumnType("text", 64)

META: dict[str, Shape] = {
    "meta_format": Shape({"version": INTEGER}, ["version"]),
    "meta_table": Shape({"table_name": _WORD, "state": TEXT}, ["table_name"]),
    "meta_batch": Shape(
        {
            "batch_id": INTEGER,
            "table_name": _WORD,
            "run_id": TEXT,
            "status": _WORD,
            "written_at": TIMESTAMP,
            "rows_in": INTEGER,
            "rows_out": INTEGER,
            "rows_bad": INTEGER,
            "note": TEXT,
            "stamp": TIMESTAMP,
            "origin": TEXT,
            "is_whole": BOOLEAN,
            "digest": _WORD,
            "fingerprint": _WORD,
            "rows_judged": INTEGER,
            "rows_good": INTEGER,
            "affects_from": TIMESTAMP,
            "load_id": TEXT,
            "read_at": TIMESTAMP,
        },
        ["batch_id"],
        [["table_name", "batch_id"], ["table_name", "stamp"]],
    ),
    "meta_day": Shape({"table_name": _WORD, "day": DATE, "batch_id": INTEGER}, ["table_name", "day"]),
    "meta_range": Shape(
        {
            "table_name": _WORD,
            "position": INTEGER,
            "low": _WORD,
            "row_count": INTEGER,
            "checksum": _WORD,
            "checked_at": TIMESTAMP,
            "grew_at": TIMESTAMP,
        },
        ["table_name", "position"],
    ),
    "meta_quarantine": Shape(
        {
            "table_name": _WORD,
            "row_key": TEXT,
            "reasons": TEXT,
            "row_data": TEXT,
            "scope": _WORD,
            "is_blocked": BOOLEAN,
            "batch_id": INTEGER,
            "row_id": _WORD,
        },
        ["row_id"],
        [["table_name"]],
    ),
    "meta_forgotten": Shape({"table_name": _WORD, "digest": _WORD}, ["table_name", "digest"]),
    "meta_check": Shape(
        {
            "batch_id": INTEGER,
            "position": INTEGER,
            "table_name": _WORD,
            "run_id": NAME,
            "checked_at": TIMESTAMP,
            "check_name": TEXT,
            "severity": _WORD,
            "status": _WORD,
            "rows_checked": INTEGER,
            "rows_bad": INTEGER,
            "detail": TEXT,
            "wrong_rows": TEXT,
        },
        ["batch_id", "position"],
        [["run_id"]],
    ),
    "meta_profile": Shape(
        {
            "batch_id": INTEGER,
            "position": INTEGER,
            "table_name": _WORD,
            "column_name": TEXT,
            "row_count": INTEGER,
            "nulls": INTEGER,
            "distinct_values": INTEGER,
            "minimum": TEXT,
            "maximum": TEXT,
            "mean": DOUBLE,
            "deviation": DOUBLE,
            "commonest": TEXT,
            "drift": TEXT,
        },
        ["batch_id", "position"],
    ),
    "meta_run_log": Shape(
        {
            "started_at": TIMESTAMP,
            "table_name": _WORD,
            "run_id": NAME,
            "ended_at": TIMESTAMP,
            "status": _WORD,
            "rows_in": INTEGER,
            "rows_out": INTEGER,
            "note": TEXT,
        },
        ["started_at", "table_name", "run_id"],
    ),
}


def refuse_newer(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise MeshmartError(
            f"{what} is stored in format {version}, and this meshmart knows formats up to {FORMAT_VERSION}. "
            "Upgrade meshmart."
        )


def _refuse_foreign(warehouse: Warehouse, table: str) -> None:
    """A table of the state is known by its columns, since it is there before anything can record it."""
    if shape := META.get(table.lower()):
        differing = set(warehouse.state.column_names(table)) ^ set(shape.columns)
        if not differing <= _ADDED_COLUMNS.get(table, set()):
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
    """Also brings an older format up to date."""
    if stored_version(warehouse) != FORMAT_VERSION:
        for table in sorted(warehouse.state.tables()):
            _refuse_foreign(warehouse, table)
        for table, shape in META.items():
            warehouse.create_table(table, shape)
            stored = warehouse.state.column_names(table)
            for name in (name for name in shape.columns if name not in stored):
                warehouse.add_column(table, name, shape.columns[name])
        warehouse.execute(sql("INSERT INTO meta_format VALUES ({version})", version=FORMAT_VERSION))
