"""What of DuckDB's own message goes into one of ours."""

import duckdb

from meshmart.core.errors import Quoted, database_text
from meshmart.engines.local_stage import reason_of

_ABOUT_NO_ROW = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ConnectionException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.PermissionException,
)


def answer_of(error: duckdb.Error) -> str | Quoted:
    reason = reason_of(error)
    return reason if isinstance(error, _ABOUT_NO_ROW) else database_text(reason, type(error).__name__)
