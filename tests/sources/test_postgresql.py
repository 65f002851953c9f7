"""PostgreSQL as a source. What lands is compared with the server's own answer."""

import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import psycopg2
import pytest
import sqlalchemy as sa

from meshmart.core.errors import MeshmartError, SourceError, UnreachableError
from meshmart.operations.check import check
from meshmart.sources import source_at
from meshmart.sources.postgresql.table import PostgreSqlTable
from tests.support.ports import free_port
from tests.support.postgresql_server import execute
from tests.support.things import AWKWARD

TEXT = AWKWARD.replace("\0", "")
# The column's type, a value on a server at UTC+8, and the value that the warehouse holds.
VALUES = {
    "least": ("bigint", "-9223372036854775808", -9223372036854775808),
    "flag": ("boolean", "false", False),
    "price": ("numeric(6,2)", "19.4", Decimal("19.40")),
    "free": ("numeric", "10 / 4.0", Decimal("2.5")),
    "thousands": ("numeric(2,-3)", "12345", Decimal(12000)),
    "wider": ("numeric(50,2)", f"{'9' * 48}.25", f"{'9' * 48}.25"),
    "paid": ("money", "'-92233720368547758.08'", Decimal("-92233720368547758.08")),
    "cost": ("amount", "1.5", Decimal("1.500")),
    "single": ("real", "12345.67", 12345.67),
    "ratio": ("float8", "0.1::float8 + 0.2", 0.30000000000000004),
    "born": ("date", "'1000-01-02'", date(1000, 1, 2)),
    "instant": ("timestamptz", "'2024-03-01 08:00:00.000001'", datetime(2024, 3, 1, 0, 0, 0, 1)),
    "long_ago": ("timestamptz", "'1850-01-01 00:00Z'", datetime(1850, 1, 1)),
    "wall": ("timestamp(0)", "'2024-03-01 08:00'", datetime(2024, 3, 1, 8)),
    "closes": ("time", "'24:00'", "24:00:00"),
    "lasted": ("interval", "'1 year 2 months 3 days 4.5 seconds'", "1 year 2 mons 3 days 00:00:04.5"),
    "document": ("jsonb", """'{"b": [true, null], "a": 1.10, "é": "x"}'""", '{"a": 1.10, "b": [true, null], "é": "x"}'),
    "as_sent": ("json", """'{"b":1,  "b":2}'""", '{"b":1,  "b":2}'),
    "json_null": ("jsonb", "'null'", "null"),
    "tags": ("text[]", """ARRAY['a,b', NULL, 'say "hi"']""", '["a,b",null,"say \\"hi\\""]'),
    "grid": ("numeric(4,2)[][]", "'{{1,2},{3,4.5}}'", "[[1.00,2.00],[3.00,4.50]]"),
    "token": ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    "picture": ("bytea", "'\\x00ff5c'", "00ff5c"),
    "size": ("size", "'m'", "m"),
    "code": ("char(4)", "'ab'", "ab"),
    "span": ("int4range", "'[1,5]'", "[1,6)"),
    "place": ("point", "'(1,2.5)'", "(1,2.5)"),
    "empty": ("varchar(9)", "''", ""),
    "awkward": ("text", f"$${TEXT}$$", TEXT),
    '100% "Odd": name': ("smallint", "1", 1),
}


@pytest.fixture
def shop(embedded, postgresql):
    embedded.source = postgresql.new_database().replace("+psycopg2", "")
    return embedded


@pytest.fixture
def rows_read(monkeypatch):
    """The number of rows in each batch that the source has sent."""
    sizes, read = [], PostgreSqlTable.read
    monkeypatch.setattr(PostgreSqlTable, "read", lambda *given: (sizes.append(len(one)) or one for one in read(*given)))
    return sizes


def findings(project, monkeypatch):
    monkeypatch.setenv("MESHMART_SOURCE", project.source)
    monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)
    return [finding.text for finding in check(project.root) if finding.level != "ok"]


def test_every_type_lands_exactly_whatever_the_databases_defaults(shop):
    columns = ", ".join(f'"{name.replace(chr(34), 2 * chr(34))}" {type}' for name, (type, _, _) in VALUES.items())
    defaults = ("DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = -9")
    execute(
        shop.source,
        "CREATE SCHEMA \"Till\"; CREATE TYPE size AS ENUM ('s', 'm')",
        "CREATE DOMAIN fine AS numeric(9,3); CREATE DOMAIN amount AS fine",
        f'CREATE TABLE "Till"."Things" (id integer PRIMARY KEY, {columns})',
        f'INSERT INTO "Till"."Things" VALUES (1, {", ".join(value for _, value, _ in VALUES.values())})',
        'INSERT INTO "Till"."Things" (id) VALUES (2)',
        *(f"ALTER DATABASE {sa.make_url(shop.source).database} SET {one}" for one in defaults),
    )
    added = shop.command("add", "till.things", "--load", "incremental")
    assert added.returncode == 0, added.stderr
    shop.run()
    first, second = shop.query("SELECT * FROM ods_till_things_current ORDER BY id")
    assert dict(zip(VALUES, first[1:], strict=True)) == {name: held for name, (_, _, held) in VALUES.items()}
    assert second == (2, *[None] * len(VALUES))
    assert shop.lines("SELECT document->>'$.b[0]', tags->>'$[0]' FROM ods_till_things WHERE id = 1") == ['true,"a,b"']
    assert shop.differences() == {}


def test_a_value_that_no_warehouse_holds_is_quarantined_as_the_server_spells_it(shop):
    odd = {
        "free numeric": ["NaN", "Infinity", "1234567.1234567891", "0.0000000000000001", "1" + "0" * 30],
        "price numeric(6,2)": ["NaN"],
        "ratio float8": ["NaN", "-Infinity"],
        "day date": ["infinity", "-infinity", "0044-03-15 BC", "12024-03-01"],
        "wall timestamp": ["infinity", "0044-03-15 12:00:00 BC", "12024-03-01 00:00:00"],
        "instant timestamptz": ["infinity", "-infinity", "0044-03-15 12:00:00 BC"],
    }
    given = [(column.split()[0], value) for column, values in odd.items() for value in values]
    execute(
        shop.source,
        f"CREATE TABLE things (id serial PRIMARY KEY, {', '.join(odd)}); SET TimeZone = UTC",
        *(f"INSERT INTO things ({name}) VALUES ('{value}')" for name, value in given),
        "INSERT INTO things (free) SELECT 0.123456789000 FROM generate_series(1, 2000)",
    )
    shop.declare("ods_things", kind="incremental", key=["id"], columns={"id": "integer"})
    shop.run()
    held = [json.loads(row) for (row,) in shop.query("SELECT row_data FROM meta_quarantine")]
    held.sort(key=lambda row: int(row["id"]))
    assert [pair for row in held for pair in row.items() if pair[0] != "id" and pair[1]] == given
    assert shop.query("SELECT COUNT(*), SUM(free) FROM ods_things_current") == [(2000, Decimal("246.913578"))]


KEYS = {
    "numbers": ("bigint", "n", "integer", None),
    "decimals": ("numeric", "n / 4.0", "decimal(12,2)", None),
    "days": ("date", "DATE '2020-01-01' + n", "date", None),
    "uuids by an instant": ("uuid", "md5(n::text)::uuid", "text", "at"),
}


@pytest.mark.parametrize("keys", KEYS)
def test_a_run_finds_every_change_and_reads_only_the_ranges_that_differ(shop, rows_read, keys):
    type, key, declared, cursor = KEYS[keys]
    insert = f"""INSERT INTO sales SELECT {key}, n, to_timestamp(1709251200 + 420 * n), 'a', '', 1
                 FROM generate_series({{}}, {{}}) AS n"""
    table = f"CREATE TABLE sales (id {type} PRIMARY KEY, n integer, at timestamptz, a text, b text, paid money)"
    execute(shop.source, table, insert.format(1, 200))
    shop.settings(reconcile={"range_rows": 10}, timezone="America/Lima")
    shop.declare(
        "ods_sales", kind="incremental", key=["id"], cursor=cursor, columns={"id": declared, "at": "timestamp"}
    )

    def rows_of_a_run(*changes):
        execute(shop.source, *changes, "SELECT 1")
        rows_read.clear()
        shop.run()
        truth = execute(shop.source, "SELECT n, a, b, paid::numeric FROM sales ORDER BY n")
        assert shop.query("SELECT n, a, b, paid FROM ods_sales_current ORDER BY n") == truth
        return sum(rows_read)

    assert rows_of_a_run() == 200
    assert rows_of_a_run() == 0
    changes = (
        "UPDATE sales SET b = NULL WHERE n = 15",
        "UPDATE sales SET a = '', b = 'a' WHERE n = 55",
        "UPDATE sales SET paid = paid + '0.01' WHERE n = 95",
        "DELETE FROM sales WHERE n = 135",
    )
    assert rows_of_a_run(*changes, insert.format(201, 203)) < 60
    assert rows_of_a_run() == 0


def test_the_live_loop_follows_a_cursor_of_instants_past_infinite_ones(shop):
    execute(
        shop.source,
        "CREATE TABLE sales (store uuid, no integer, at timestamptz, quantity integer, PRIMARY KEY (store, no))",
        "INSERT INTO sales SELECT md5('a')::uuid, n, now(), 1 FROM generate_series(1, 300) AS n",
        "INSERT INTO sales VALUES (md5('b')::uuid, 1, 'infinity', 0), (md5('b')::uuid, 2, '0044-03-15 BC', 0)",
    )
    shop.settings(reconcile={"range_rows": 100})
    columns = {"store": "text", "no": "integer", "at": "timestamp"}
    shop.declare("ods_sales", kind="incremental", key=["store", "no"], cursor="at", columns=columns)

    def script():
        yield
        for change in (
            "INSERT INTO sales VALUES (md5('a')::uuid, 301, now(), 5)",
            "UPDATE sales SET quantity = 7, at = now() WHERE no = 9",
            "DELETE FROM sales WHERE no = 299",
        ):
            execute(shop.source, change)
            yield
            truth = execute(shop.source, "SELECT SUM(quantity) FROM sales")
            assert shop.query("SELECT SUM(quantity) FROM ods_sales_current") == truth

    shop.live(script())
    assert shop.count("meta_quarantine") == 2


def test_a_table_is_read_from_one_snapshot(shop):
    execute(shop.source, "CREATE TABLE t AS SELECT generate_series(1, 3) AS n")
    with source_at(shop.source).open("t") as table:
        before = table.checksum(["n"], sa.true())
        execute(shop.source, "DELETE FROM t WHERE n = 1", "UPDATE t SET n = n + 5")
        assert table.checksum(["n"], sa.true()) == before
        assert [n for batch in table.read(["n"], sa.true()) for n in batch["n"].to_pylist()] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "rewrite"),
    [
        ("t", "TRUNCATE t; INSERT INTO t VALUES (1), (2)"),
        ("v", "TRUNCATE t; INSERT INTO t VALUES (1), (2)"),
        ("t", "DROP TABLE t CASCADE; CREATE TABLE t AS SELECT generate_series(1, 2) AS n"),
    ],
)
def test_a_table_that_is_refilled_while_the_read_waits_is_not_taken_for_empty(shop, name, rewrite):
    execute(shop.source, "CREATE TABLE t AS SELECT 1 AS n", "CREATE VIEW v AS SELECT n FROM t")

    def count():
        with source_at(shop.source).open(name) as table:
            return table.count(sa.true())

    with ThreadPoolExecutor(1) as pool, closing(psycopg2.connect(shop.source)) as writer:
        writer.cursor().execute(rewrite)
        counted = pool.submit(count)
        while not (counted.done() or execute(shop.source, "SELECT 1 FROM pg_locks WHERE NOT granted")):
            time.sleep(0.02)
        writer.commit()
        assert counted.result() == 2


def test_a_name_without_a_schema_follows_the_search_path_and_any_relation_can_be_read(shop):
    execute(
        shop.source,
        "CREATE SCHEMA north; CREATE TABLE sales AS SELECT 1 AS n",
        "CREATE TABLE north.sales (n integer) PARTITION BY RANGE (n)",
        "CREATE TABLE north.few PARTITION OF north.sales DEFAULT; INSERT INTO north.sales VALUES (2)",
        "CREATE MATERIALIZED VIEW north.totals AS SELECT 3 AS n",
    )

    def first(name, options=""):
        with source_at(shop.source + options).open(name) as table:
            return table.scalar(sa.select(table.columns["n"]))

    assert [first(name) for name in ("sales", "public.sales", "north.sales", "north.totals")] == ["1", "1", "2", "3"]
    assert first("sales", "?options=-csearch_path%3Dnorth") == "2"
    with pytest.raises(SourceError, match=r"no table totals. Did you mean north.totals\?"):
        first("totals")


def test_a_type_may_widen_but_not_narrow(shop):
    execute(shop.source, "CREATE TABLE t (a numeric(6,2), b real, c varchar)", "INSERT INTO t VALUES (1.25, 1, 'x')")
    shop.declare("ods_t", kind="full", columns={"a": "decimal(9,2)"})
    shop.run()
    execute(shop.source, "ALTER TABLE t ALTER a TYPE numeric, ALTER b TYPE float8, ALTER c TYPE text")
    shop.run()
    execute(shop.source, "ALTER TABLE t ALTER a TYPE numeric(6,1)")
    with pytest.raises(SourceError, match=r"t.a was narrowed from numeric to numeric\(6, 1\)"):
        shop.run()


def test_check_names_missing_grants_and_grants_on_single_columns_are_enough(shop, monkeypatch):
    user, owner = f"u{uuid.uuid4().hex[:12]}", shop.source
    execute(owner, f"CREATE USER {user} PASSWORD 'hush'", "CREATE TABLE t AS SELECT 1 AS id, 'a' AS note, 4111 AS card")
    shop.source = sa.make_url(owner).set(drivername="postgres", username=user, password="hush").render_as_string(False)
    shop.declare("ods_t", kind="full", columns={"id": "integer", "note": "text"})
    (refusal,) = findings(shop, monkeypatch)
    assert "permission denied for table t. Grant SELECT" in refusal
    execute(owner, f"GRANT SELECT (id) ON t TO {user}")
    (refusal,) = findings(shop, monkeypatch)
    assert "no column note" in refusal and "look at its grants" in refusal
    execute(owner, f"GRANT SELECT (note) ON t TO {user}")
    assert findings(shop, monkeypatch) == []
    shop.run()
    assert [row[:2] for row in shop.query("SELECT * FROM ods_t")] == [(1, "a")]
    assert "4111" not in repr(shop.rows())


def test_only_a_server_that_is_away_is_worth_a_retry_and_no_failure_shows_a_secret(shop):
    execute(shop.source, "CREATE TABLE t AS SELECT 'Ann' AS name", "CREATE VIEW v AS SELECT name::integer AS n FROM t")
    address = sa.make_url(shop.source)
    for url, kind, words in (
        (address.set(password="wrong-secret"), MeshmartError, "password authentication failed"),
        (address.set(port=free_port()), UnreachableError, "Connection refused"),
        (address.set(query={"sslmode": "require"}), MeshmartError, "does not support SSL"),
        (address, MeshmartError, "error 22P02"),
    ):
        with pytest.raises(kind, match=words) as caught, source_at(url.render_as_string(False)).open("v") as table:
            list(table.read(["n"], sa.true()))
        assert type(caught.value) is kind
        assert url.password not in str(caught.value) and "Ann" not in str(caught.value)
