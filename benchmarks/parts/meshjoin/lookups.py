"""The usual alternatives to MESHJOIN: asking MariaDB for each stream row's master row, singly or in batches."""

import time
from collections.abc import Callable

import pyarrow as pa
from pymysql.cursors import Cursor

from benchmarks.harness.files import load_csv
from benchmarks.parts.meshjoin.data import NAME_BYTES, Data, Digest
from benchmarks.parts.meshjoin.methods import Run, connect
from tests.support.mariadb_server import connection_to, execute

KEYS_PER_QUERY = 5000
Found = list[tuple[int, int, str]]


def lookups(url: str, data: Data, skew: float, single_rows: int, batched_rows: int) -> tuple[Run, Run]:
    """Timed on the stream's first rows, with the whole table in the buffer pool. Loading it is not counted."""
    _load(data, url)
    with connection_to(url) as connection:
        cursor = connection.cursor()
        return (
            _timed(_one_by_one, cursor, data.stream(skew, single_rows).read_all()),
            _timed(_in_batches, cursor, data.stream(skew, batched_rows).read_all()),
        )


def _load(data: Data, url: str) -> None:
    path = data.folder / "master.csv"
    with connect() as database:
        # In key order, because InnoDB loads that fastest.
        database.execute("SET preserve_insertion_order = true")
        database.from_arrow(data.master()).order("id").write_csv(str(path), header=False)
    load_csv(url, "master", f"id BIGINT PRIMARY KEY, price BIGINT NOT NULL, name VARCHAR({NAME_BYTES}) NOT NULL", path)
    execute(url, "ANALYZE TABLE master", "SELECT sum(price) FROM master")
    path.unlink()


def _timed(look_up: Callable[[Cursor, list[int]], Found], cursor: Cursor, stream: pa.Table) -> Run:
    keys = stream["product_id"].to_pylist()
    started = time.perf_counter()
    found = look_up(cursor, keys)
    seconds = time.perf_counter() - started
    _, prices, names = zip(*found, strict=True)
    joined = stream.append_column("price", pa.array(prices)).append_column("name", pa.array(names))
    return Run(0, seconds, Digest.of(joined.to_batches()))


def _one_by_one(cursor: Cursor, keys: list[int]) -> Found:
    found = []
    for key in keys:
        cursor.execute("SELECT id, price, name FROM master WHERE id = %s", (key,))
        found += cursor.fetchall()
    return found


def _in_batches(cursor: Cursor, keys: list[int]) -> Found:
    found = []
    for start in range(0, len(keys), KEYS_PER_QUERY):
        batch = keys[start : start + KEYS_PER_QUERY]
        cursor.execute("SELECT id, price, name FROM master WHERE id IN %s", (sorted(set(batch)),))
        by_id = {row[0]: row for row in cursor.fetchall()}
        found += [by_id[key] for key in batch]
    return found
