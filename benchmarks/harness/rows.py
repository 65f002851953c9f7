"""Whether tools have left the same rows, on any engine."""

from collections.abc import Mapping
from dataclasses import dataclass

import duckdb

from meshmart.core.statements import Sql
from meshmart.engines import engine_for
from tests.support.mariadb_server import execute

NO_DATABASE = "duckdb:///:memory:"


@dataclass(frozen=True)
class Fingerprint:
    rows: int
    sum_of_hashes: int


def money(column: str) -> str:
    """Wide enough that a value with a fraction of a cent differs."""
    return f"CAST({column} AS DECIMAL(24,6))"


def to_the_second(column: str) -> str:
    return f"LEFT(CAST({column} AS CHAR), 19)"


def fingerprint(url: str, columns: list[str], rows: str) -> Fingerprint:
    """`rows` is what follows FROM. The database hashes the text of each row, so that their order does not matter."""
    texts = ", ".join(f"COALESCE(CAST({column} AS CHAR), '(null)')" for column in columns)
    digits = f"LEFT(MD5(CONCAT_WS('|', {texts})), 15)"
    if url.startswith("duckdb:///"):
        with duckdb.connect(url.removeprefix("duckdb:///"), read_only=url != NO_DATABASE) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            found = connection.sql(f"SELECT COUNT(*), SUM(CAST('0x' || {digits} AS UBIGINT)) FROM {rows}").fetchall()
    elif url.startswith("spark://"):
        number = f"CAST(CAST('0x' || {digits} AS BIGINT) AS DECIMAL(20,0))"
        with engine_for(url).reading() as warehouse:
            found = warehouse.rows(Sql(f"SELECT COUNT(*), SUM({number}) FROM {rows}"))
    else:
        found = execute(url, f"SELECT COUNT(*), SUM(CAST(CONV({digits}, 16, 10) AS UNSIGNED)) FROM {rows}")
    ((count, total),) = found
    return Fingerprint(count, int(total or 0))


def require_same(expected: Fingerprint, found: Mapping[str, Fingerprint]) -> None:
    if not expected.rows:
        raise SystemExit("The input gives no rows to compare.")
    if wrong := [f"{name} has {one}" for name, one in found.items() if one != expected]:
        raise SystemExit(f"The rows differ. The input gives {expected}, but {'; '.join(wrong)}.")
