"""The meta_* tables, and the version of the format in which a warehouse is stored."""

from meshmart.core.column_types import BOOLEAN, DATE, DOUBLE, INTEGER, NAME, TEXT, TIMESTAMP, ColumnType
from meshmart.engines import Shape

FORMAT_VERSION = 4
"""Raise it with each new step in `migrations.STEPS`."""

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
            "key_sum": _WORD,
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
