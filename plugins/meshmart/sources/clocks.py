"""What time it is at a database server."""

from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meshmart.sources.database import DatabaseTable

_UTC_NOW = {
    "mysql": "SELECT UTC_TIMESTAMP(6)",
    "mariadb": "SELECT UTC_TIMESTAMP(6)",
    "postgresql": "SELECT clock_timestamp() AT TIME ZONE 'UTC'",
    "mssql": "SELECT SYSUTCDATETIME()",
    "oracle": "SELECT SYS_EXTRACT_UTC(SYSTIMESTAMP) FROM dual",
}


def server_time(table: "DatabaseTable") -> datetime | None:
    """In UTC. None for a database that has no clock of its own, such as a SQLite file."""
    query = _UTC_NOW.get(table.connection.dialect.name)
    return table.connection.exec_driver_sql(query).scalar() if query else None
