"""The binlog gives every change once, spelled as a query spells it, or says why it cannot."""

import os
import random
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

import pyarrow as pa
import pytest
import sqlalchemy as sa

from meshmart.core.errors import SourceError, UnreachableError
from meshmart.sources.mysql import table as mysql
from meshmart.sources.mysql.binlog import CHANGED_AT, OP, Binlog, BinlogGap, Position, charsets, reader, stream
from meshmart.sources.mysql.binlog.binary_json import json_text
from meshmart.sources.mysql.source import MySqlSource
from tests.support.mariadb_server import BINLOG, execute, own_server
from tests.support.things import VALUES

MARIADB = pytest.mark.only_on_mariadb


class Shop:
    def __init__(self, url):
        self.url, self.database, self.log = url, sa.make_url(url).database, Binlog(url)
        self.run("CREATE TABLE Sales (id INT PRIMARY KEY, Note TEXT)", "CREATE TABLE other (id INT PRIMARY KEY)")
        self.skip()

    def run(self, *statements):
        return execute(self.url, *statements)

    def skip(self):
        self.position = self.log.end()

    def table(self, name):
        with MySqlSource(self.url).open(name) as table:
            return table

    def read(self, *names, max_rows=10**9, until=None):
        tables = {name: self.table(name) for name in names or ["sales"]}
        keys = {name: ["id"] for name in tables}
        capture = self.log.read(self.position, until or self.log.end(), tables, keys, max_rows)
        self.position = capture.end
        return capture

    def by_query(self, name):
        with MySqlSource(self.url).open(name) as table:
            return [row for batch in table.read(list(table.columns), sa.true()) for row in batch.to_pylist()]

    def by_binlog(self, name):
        return self.read(name).changes[name].drop([OP, CHANGED_AT]).to_pylist()

    @contextmanager
    def setting(self, name, value):
        ((before,),) = self.run(f"SELECT @@global.{name}")
        self.run(f"SET GLOBAL {name} = {value}")
        try:
            yield
        finally:
            self.run(f"SET GLOBAL {name} = {before!r}")

    def user_with(self, *grants):
        user = f"u{self.database[-12:]}{len(grants)}"
        self.run(f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 'hush'")
        self.run(*(f"GRANT {grant} TO {user}@'127.0.0.1'" for grant in (f"SELECT ON {self.database}.*", *grants)))
        return sa.make_url(self.url).set(username=user, password="hush").render_as_string(hide_password=False)


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """PyMySQL loads the system's certificates for every connection, which would be half of these tests' time."""
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)


@pytest.fixture
def shop(binlog_server):
    return Shop(binlog_server.new_database())


def rows(capture, name="sales"):
    return [tuple(row.values()) for row in capture.changes[name].drop([CHANGED_AT]).to_pylist()]


def rewrite_events(monkeypatch, rewrite):
    """For what MariaDB does not write: each real event is replaced by those that `rewrite` gives."""
    monkeypatch.setattr(reader, "events", lambda *where: (new for old in stream.events(*where) for new in rewrite(old)))


def retyped(event, kind, body=None):
    event = event[:4] + bytes([kind]) + event[5:19] + (event[19:-4] if body is None else body)
    return event + struct.pack("<I", zlib.crc32(event))


def test_positions_are_ordered_by_file_number_and_survive_as_text():
    ordered = [
        Position("a.b.999999", 90, "1-h:1"),
        Position("a.b.999999", 100, "1-h:1"),
        Position("a.b.1000000", 4, "1-h:1"),
    ]
    assert sorted([ordered[2], ordered[0], ordered[1]]) == ordered
    assert [Position.parse(str(position)) for position in ordered] == ordered
    with pytest.raises(SourceError, match="not a binlog position"):
        Position.parse("binlog:4")


@pytest.mark.short_on_mysql
def test_changes_come_in_log_order_and_a_new_key_deletes_the_old(shop, binlog_server):
    elsewhere = Shop(binlog_server.new_database())
    shop.run(
        "SET timestamp = 1709251200",
        "INSERT INTO Sales VALUES (1, 'a'), (2, NULL)",
        f"INSERT INTO {elsewhere.database}.Sales VALUES (7, 'not ours')",
        "UPDATE Sales SET note = 'b' WHERE id = 1",
        "UPDATE Sales SET id = 3 WHERE id = 2",
        "DELETE FROM Sales WHERE id = 1",
    )
    capture = shop.read()
    assert rows(capture) == [
        ("1", "a", "upsert"),
        ("2", None, "upsert"),
        ("1", "b", "upsert"),
        ("2", None, "delete"),
        ("3", None, "upsert"),
        ("1", "b", "delete"),
    ]
    text = pa.string()
    assert capture.changes["sales"].schema == pa.schema(
        {"id": text, "note": text, OP: text, CHANGED_AT: pa.timestamp("us")}
    )
    assert set(capture.changes["sales"][CHANGED_AT].to_pylist()) == {datetime(2024, 3, 1)}
    assert (capture.end, capture.unclear) == (shop.log.end(), set())


MORE_VALUES = {
    "TINYINT": ["-128", "127"],
    "TINYINT UNSIGNED": ["255"],
    "YEAR": ["0", "1901", "2155"],
    "SMALLINT": ["-32768"],
    "SMALLINT UNSIGNED": ["65535"],
    "MEDIUMINT": ["-8388608", "-1"],
    "MEDIUMINT UNSIGNED": ["16777215"],
    "INT UNSIGNED": ["4294967295"],
    "INT(5) ZEROFILL": ["42"],
    "FLOAT": ["19.4", "1234567", "-1e-7", "3e38", "0", "1e15", "12345.67", "123456789012"],
    "DECIMAL(6,2) ZEROFILL": ["1.5"],
    "FLOAT(5,2)": ["19.4", "-999.99", "0"],
    "DOUBLE": ["1e15", "1e14", "1e-15", "1e-16", "-0e0", "1234567890123456.7", "1.7976931348623157e308"],
    "DECIMAL(10,2)": ["-0.01", "0", "-12345678.90"],
    "DECIMAL(9,9)": ["-0.000000001"],
    "DECIMAL(18,0)": ["-1000000000", "0"],
    "BIT(1)": ["0", "1"],
    "BIT(64)": ["18446744073709551615"],
    "POINT": ["POINT(1, 2)"],
    "CHAR(5)": ["'a  '", "''", "' é'"],
    "CHAR(255)": ["REPEAT('😀', 255)"],
    "VARCHAR(300)": ["'a  '", "REPEAT('x', 300)"],
    "JSON": ["""'{"b":1,  "a": [null, "é"]}'"""],
    "BINARY(4)": ["x'01'", "''", "x'20202020'"],
    "VARBINARY(4)": ["x'0100'", "''"],
    "MEDIUMBLOB": ["x'ff00'"],
    "ENUM('', 'a')": ["''", "'a'"],
    "ENUM('小', '大') CHARACTER SET gbk": ["'大'", "'neither'"],
    "SET('z', 'é', 'a') CHARACTER SET latin1": ["''", "'a,é,z'"],
    "VARCHAR(9) CHARACTER SET gbk": ["'中文'"],
    "TEXT CHARACTER SET latin1": ["'€é'", "x'81'"],
    "CHAR(3) CHARACTER SET utf16": ["'😀 '"],
    "TIME": ["'00:00:00'", "'-00:00:01'", "'838:59:59'"],
    "TIME(1)": ["'-00:00:00.1'", "'-01:02:03.9'", "'01:02:03.5'"],
    "TIME(4)": ["'-00:00:01.0001'", "'-10:00:00'"],
    "TIME(6)": ["'-838:59:58.999999'", "'00:00:00.000001'"],
    "DATE": ["'2024-00-00'", "'2024-02-00'", "'9999-12-31'"],
    "DATETIME": ["'0000-00-00'", "'2024-02-00 01:02:03'"],
    "DATETIME(3)": ["'0000-00-00'", "'2024-02-29 23:59:59.012'"],
    "TIMESTAMP NULL": ["'1970-01-01 08:00:01'", "'2038-01-19 11:14:07'"],
    "TIMESTAMP(3) NULL": ["'0000-00-00'", "'2024-03-01 07:59:59.5'"],
    "BIGINT AS (id * 2) VIRTUAL": ["DEFAULT"],
}
MARIADB_VALUES = {
    "UUID": ["'123e4567-e89b-12d3-a456-426655440000'", "'f47ac10b-58cc-4372-a567-0e02b2c3d400'"],
    "INET6": ["'2001:db8::'", "'::ffff:1.2.3.4'"],
    "INET4": ["'10.0.0.0'"],
    "VARCHAR(3) COLLATE utf8mb4_uca1400_ai_ci": ["'é'"],
}
MYSQL_VALUES = {
    "VARCHAR(3) COLLATE utf8mb4_0900_as_cs": ["'é'"],
    "GEOMETRYCOLLECTION": ["ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))')"],
    "INT INVISIBLE": ["7"],
    "JSON NULL": [
        "'null'",
        "'[1.0, 1e15, 1e14, 1e-7, 1e100, -0.0, 0.1, 123456789012345678.0, 18446744073709551615, -32769, 65536]'",
        r"""'{"": {}, "é😀": "\\\\ \\" \\b \\f \\n \\t \\u0000 \\u001f \\u007f /"}'""",
        "JSON_ARRAY(19.40, -0.001, DATE '2024-03-01', TIME '-01:02:03.5', TIMESTAMP '2024-03-01 01:02:03', TRUE)",
        "JSON_ARRAY(x'cafe', CAST(REPEAT('x', 100) AS BINARY), b'101', CAST(2024 AS YEAR))",
        "JSON_OBJECT('long', REPEAT('x', 70000), 'n', 70000, 'm', -1)",
    ],
}
VECTORS = {"VECTOR(3)": ["STRING_TO_VECTOR('[1, 2.5, -3]')", "STRING_TO_VECTOR('[0]')"]}


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ+7")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.short_on_mysql
def test_every_value_is_spelled_as_by_query(shop, binlog_server, far_from_utc):
    has_vectors = shop.run("SELECT @@version LIKE '9.%'") == [(1,)]
    own = MARIADB_VALUES if binlog_server.is_mariadb else MYSQL_VALUES | (VECTORS if has_vectors else {})
    columns = [(name, kind, [value]) for name, (kind, value, _) in VALUES.items()]
    columns += [("a " + kind.replace("'", ""), kind, values) for kind, values in (own | MORE_VALUES).items()]
    tuples = [", ".join([str(n), *([*values, *["DEFAULT"] * 8][n] for _, _, values in columns)]) for n in range(8)]
    shop.run(
        "SET sql_mode = ''",
        f"CREATE TABLE things (id INT PRIMARY KEY, {', '.join(f'`{name}` {kind}' for name, kind, _ in columns)})",
        f"INSERT INTO things (id, {', '.join(f'`{name}`' for name, _, _ in columns)}) VALUES ({'), ('.join(tuples)})",
    )
    by_binlog = shop.by_binlog("things")
    for logged, queried in zip(by_binlog, shop.by_query("things"), strict=True):
        assert logged == queried
    assert by_binlog[0]["zero_time"] == "0000-00-00 00:00:00+00:00"
    assert by_binlog[0]["instant"] == "2024-03-01 00:00:00.000001+00:00"


@pytest.mark.short_on_mysql
def test_generated_numbers_and_times_are_spelled_as_by_query(shop):
    chance = random.Random(1)

    def number(digits):
        return f"{chance.uniform(-10, 10):.{chance.randrange(18)}f}e{chance.randint(-digits, digits)}"

    kinds = ["FLOAT", "DOUBLE", "FLOAT(12,4)", "DOUBLE(16,3)", "DECIMAL(65,30)", "DECIMAL(11,5)", "TIME(2)", "TIME(5)"]
    tuples = [
        f"({n}, {', '.join(map(number, (25, 25, 6, 10, 30, 4)))}, SEC_TO_TIME({number(4)}), SEC_TO_TIME({number(4)}))"
        for n in range(2000)
    ]
    shop.run(
        f"CREATE TABLE things (id INT PRIMARY KEY, {', '.join(f'`{kind}` {kind}' for kind in kinds)})",
        "SET sql_mode = ''",
        f"INSERT INTO things VALUES {', '.join(tuples)}",
    )
    for logged, queried in zip(shop.by_binlog("things"), shop.by_query("things"), strict=True):
        assert logged == queried


@pytest.mark.parametrize("charset", charsets._SINGLE_BYTE)
def test_every_byte_of_a_character_set_reads_as_the_server_converts_it(binlog_server, charset):
    # MySQL lets no other byte into ASCII.
    every = bytes(range(128 if charset == "ascii" and not binlog_server.is_mariadb else 256))
    query = f"SELECT CONVERT(CONVERT(x'{every.hex()}' USING {charset}) USING utf8mb4)"
    assert [(charsets.text_decoder(charset)(every),)] == execute(binlog_server.url, query)


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("", "null"),
        ("00 0200 1800 12000100 13000100 05ffff 0c1400 61 62 03c3a90a", '{"a": -1, "b": "é\\n"}'),
        ("02 0300 1900 040100 0b0d00 021500 000000000000f03f 00000400", "[true, 1.0, []]"),
        ("03 01000000 0d000000 0700000080", "[-2147483648]"),
        ("0a ffffffffffffffff", "18446744073709551615"),
        ("0f f6 04 0402 9328", "19.40"),
        ("0f 0c 08 00000019761f9519", '"2015-01-15 23:24:25.000000"'),
        ("0f 0f 02 cafe", '"base64:type15:yv4="'),
    ],
)
def test_binary_json_is_spelled_as_mysql_prints_it(stored, text):
    assert json_text(bytes.fromhex(stored)) == text


def test_a_row_longer_than_a_network_packet_is_read_whole(shop):
    shop.run("ALTER TABLE Sales MODIFY note LONGTEXT", f"INSERT INTO Sales VALUES (1, REPEAT('x', {2**24})), (2, 'y')")
    assert [len(note) for _, note, _ in rows(shop.read())] == [2**24, 1]


def test_a_read_ends_between_transactions(shop):
    shop.run(
        "INSERT INTO Sales SELECT seq, 'x' FROM seq_1_to_1000", "DELETE FROM Sales", "INSERT INTO other VALUES (1)"
    )
    until = shop.log.end()
    shop.run("INSERT INTO Sales VALUES (1, 'later')")
    for op in ("upsert", "delete"):
        assert rows(shop.read(max_rows=10, until=until)) == [(str(n), "x", op) for n in range(1, 1001)]
    assert (rows(shop.read(until=until)), shop.position) == ([], until)
    assert rows(shop.read()) == [("1", "later", "upsert")]


def test_a_stream_that_ends_within_a_delete_gives_none_of_it_and_then_all(shop, monkeypatch):
    shop.run("INSERT INTO Sales SELECT seq, REPEAT('x', 99) FROM seq_1_to_1000")
    shop.skip()
    shop.run("DELETE FROM Sales")
    with monkeypatch.context() as patch, pytest.raises(UnreachableError):
        patch.setattr(reader, "events", lambda *where: list(stream.events(*where))[:8])
        shop.read()
    assert [int(id) for id, _, _ in rows(shop.read())] == list(range(1, 1001))


def test_a_transaction_that_a_crash_cut_short_is_not_taken(shop, monkeypatch):
    shop.run("INSERT INTO Sales VALUES (1, 'a')", "FLUSH BINARY LOGS")
    rewrite_events(monkeypatch, lambda event: [] if event[4] == 16 else [event])
    capture = shop.read()
    assert (rows(capture), capture.unclear) == ([], {"sales"})


def test_each_event_is_read_with_its_own_columns(shop):
    shop.run(
        "INSERT INTO Sales VALUES (1, 'a')",
        "ALTER TABLE Sales ADD till INT AFTER id, ADD brief INT FIRST",
        "INSERT INTO Sales VALUES (0, 2, 7, 'b')",
        "ALTER TABLE Sales DROP brief",
    )
    assert rows(shop.read()) == [("1", None, "a", "upsert"), ("2", "7", "b", "upsert")]


XA = ["XA START 'x'", "INSERT INTO Sales VALUES (1, 'a')", "XA END 'x'", "XA PREPARE 'x'"]


@pytest.mark.parametrize(
    ("statements", "unclear"),
    [
        (["/* nightly */ TRUNCATE Sales"], {"sales"}),
        (["USE mysql", "ALTER TABLE `{database}`.`Sales` ADD x INT"], {"sales"}),
        (["RENAME TABLE Sales TO old", "CREATE TABLE Sales LIKE old"], {"sales"}),
        (["DROP TABLE other", "CREATE TABLE other SELECT 1 AS id"], {"other"}),
        (["SET binlog_format = STATEMENT", "INSERT INTO Sales VALUES (RAND(), 'a')"], {"sales", "other"}),
        ([*XA, "XA COMMIT 'x'"], {"sales"}),
        ([*XA, "XA ROLLBACK 'x'"], {"sales"}),
        pytest.param(
            [
                "CREATE TABLE plain (id INT) ENGINE = MyISAM",
                "BEGIN",
                "INSERT INTO other VALUES (1)",
                "SAVEPOINT s",
                "INSERT INTO Sales VALUES (1, 'a')",
                "INSERT INTO plain VALUES (1)",
                "ROLLBACK TO s",
                "COMMIT",
            ],
            {"sales", "other"},
            marks=MARIADB,
        ),
        (["ANALYZE TABLE Sales", "CREATE TABLE sales_2024 (id INT)", "TRUNCATE sales_2024"], set()),
        (["CREATE DATABASE {database}_2", "USE {database}_2", "CREATE TABLE Sales (id INT)"], set()),
    ],
)
def test_a_change_without_row_events_makes_its_table_unclear(shop, statements, unclear):
    shop.run(*(statement.format(database=shop.database) for statement in statements))
    capture = shop.read("sales", "other")
    assert (capture.unclear, rows(capture), capture.end) == (unclear, [], shop.log.end())


def test_an_xa_transaction_that_commits_in_a_later_read_is_unclear_then(shop):
    shop.run(*XA)
    shop.read()
    shop.run("XA COMMIT 'x'")
    assert shop.read().unclear == {"sales"}


def test_an_incident_makes_every_table_unclear(shop, monkeypatch):
    shop.run("CREATE TABLE third (id INT)")
    rewrite_events(monkeypatch, lambda event: [retyped(event, 26) if event[4] == 2 else event])
    assert shop.read("sales", "other").unclear == {"sales", "other"}


@pytest.mark.short_on_mysql
def test_a_cascade_makes_the_tables_that_it_reaches_unclear(shop):
    cascade = "ON DELETE CASCADE ON UPDATE CASCADE"
    shop.run(
        f"ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES Sales (id) {cascade}",
        f"CREATE TABLE line (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES other (id) {cascade})",
        *(f"INSERT INTO {name} (id) VALUES (1)" for name in ("Sales", "other", "line")),
    )
    shop.skip()
    for statement, unclear in [
        ("UPDATE Sales SET note = 'a'", set()),
        ("UPDATE Sales SET id = 2", {"line"}),
        ("DELETE FROM Sales", {"line"}),
    ]:
        shop.run(statement)
        assert shop.read("line").unclear == unclear


def test_a_table_opens_for_a_user_who_may_not_see_its_parent(shop):
    shop.run("ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES Sales (id) ON DELETE CASCADE")
    url = shop.user_with(f"SELECT ON {shop.database}.other")
    shop.run(f"REVOKE SELECT ON {shop.database}.* FROM {sa.make_url(url).username}@'127.0.0.1'")
    with MySqlSource(url).open("other") as table:
        assert [cascade.parent for cascade in table.cascades] == ["Sales"]


@pytest.mark.only_on_mariadb
def test_compressed_events_are_decoded(shop):
    with shop.setting("log_bin_compress", "ON"):
        shop.run(
            "INSERT INTO Sales VALUES (1, REPEAT('a', 999))",
            "UPDATE Sales SET note = REPEAT('b', 999)",
            "DELETE FROM Sales",
            f"ALTER TABLE Sales COMMENT '{'c' * 999}'",
        )
    capture = shop.read()
    assert rows(capture) == [("1", "a" * 999, "upsert"), ("1", "b" * 999, "upsert"), ("1", "b" * 999, "delete")]
    assert capture.unclear == {"sales"}


@pytest.mark.only_on_mariadb
def test_events_in_the_form_of_oracles_mysql_are_read(shop, monkeypatch):
    def query(event, statement):
        return retyped(event, 2, bytes(14) + statement)

    def rewrite(event):
        if event[4] == 162:
            is_ddl = event[31] & 1
            return [retyped(event, 34, bytes(42)), *([] if is_ddl else [query(event, b"BEGIN")])]
        if event[4] in (23, 24, 25):
            return [retyped(event, event[4] + 7, event[19:27] + b"\x05\x00\x01\x00\x00" + event[27:-4])]
        return [event]

    shop.run("INSERT INTO Sales VALUES (1, 'a')", "UPDATE Sales SET note = 'b'", "TRUNCATE Sales")
    rewrite_events(monkeypatch, rewrite)
    assert [rows(shop.read(max_rows=1)) for _ in range(2)] == [[("1", "a", "upsert")], [("1", "b", "upsert")]]
    assert (shop.read().unclear, shop.position) == ({"sales"}, shop.log.end())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda event: retyped(event, 40), "binlog_transaction_compression"),
        (lambda event: retyped(event, 39), "partial JSON"),
        (lambda event: retyped(event, 99), "type 99"),
        (lambda event: retyped(event, event[4], event[19:-5]), "past its end"),
        (lambda event: event[:-5] + b"?" + event[-4:], "checksum"),
    ],
)
def test_an_event_that_cannot_be_decoded_is_a_stop(shop, monkeypatch, damage, cause):
    shop.run("INSERT INTO Sales VALUES (1, 'a')")
    rewrite_events(monkeypatch, lambda event: [damage(event) if event[4] in (23, 30) else event])
    with pytest.raises(SourceError, match=cause):
        shop.read()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("SET GLOBAL binlog_row_metadata = MINIMAL", "binlog_row_metadata"),
        ("SET binlog_row_image = MINIMAL", "binlog_row_image"),
        pytest.param("ALTER TABLE Sales ADD packed TEXT COMPRESSED", "packed is COMPRESSED", marks=MARIADB),
        ("ALTER TABLE Sales ADD old TEXT CHARACTER SET swe7", "swe7"),
        pytest.param("ALTER TABLE Sales ADD SYSTEM VERSIONING", "SYSTEM VERSIONING", marks=MARIADB),
    ],
)
def test_rows_that_cannot_be_read_stop_only_their_own_table(shop, statement, cause):
    with shop.setting("binlog_row_metadata", "FULL"):
        shop.run(statement, "INSERT INTO Sales (id) VALUES (1)", "DELETE FROM Sales")
    with pytest.raises(SourceError, match=f"of Sales .*{cause}"):
        shop.read()
    assert shop.read("other").end == shop.log.end()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("binlog_format", "MIXED"),
        ("binlog_row_image", "NOBLOB"),
        ("binlog_row_metadata", "MINIMAL"),
        pytest.param("log_bin_compress", "ON", marks=MARIADB),
    ],
)
def test_an_unsuitable_setting_is_refused_by_name_and_value(shop, name, value):
    shop.log.verify()
    with shop.setting(name, value), pytest.raises(SourceError, match=f"{name} is {value}"):
        shop.log.verify()


def test_a_missing_privilege_is_named(shop):
    grants = ["REPLICATION CLIENT ON *.*", "REPLICATION SLAVE ON *.*"]
    for count, missing in enumerate(grants):
        with pytest.raises(SourceError, match=missing[:-4]):
            Binlog(shop.user_with(*grants[:count])).verify()
    shop.run("INSERT INTO Sales VALUES (1, 'a')")
    shop.url = shop.user_with(*grants)
    shop.log = Binlog(shop.url)
    shop.log.verify()
    assert rows(shop.read()) == [("1", "a", "upsert")]


def test_the_position_keeps_up_while_our_tables_are_idle_and_a_purge_behind_it_is_a_gap(shop):
    first = shop.position
    with shop.setting("binlog_checksum", "NONE"):
        shop.run("INSERT INTO other VALUES (1)", "FLUSH BINARY LOGS")
        assert rows(shop.read()) == []
    shop.run("FLUSH BINARY LOGS")
    assert shop.read().end.file == shop.log.end().file != first.file
    # A file is kept until its transactions are durable, which the server finds out in the background.
    while shop.run(f"PURGE BINARY LOGS TO '{shop.position.file}'", "SHOW BINARY LOGS")[0][0] != shop.position.file:
        shop.run("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS")
        time.sleep(0.05)
    shop.run("INSERT INTO Sales VALUES (1, 'a')")
    assert rows(shop.read()) == [("1", "a", "upsert")]
    shop.position = first
    with pytest.raises(BinlogGap, match="does not go on"):
        shop.read()


def test_a_position_that_the_log_does_not_have_is_a_gap(shop):
    shop.run("INSERT INTO Sales VALUES (1, 'a')")
    file, offset, server = shop.position.file, shop.position.offset, shop.position.server
    within = next(row[1] for row in shop.run(f"SHOW BINLOG EVENTS IN '{file}' FROM {offset}") if row[2] == "Table_map")
    for start in (offset + 10**6, within, offset + 1):
        with pytest.raises(BinlogGap):
            shop.log.read(Position(file, start, server), Position(file, 10**9, server), {}, {}, 1)
    for until in (shop.log.end(), Position(file, 10**9, "another")):
        with pytest.raises(BinlogGap, match="another server"):
            shop.log.read(Position(file, offset, "another"), until, {}, {}, 1)


@pytest.mark.only_on_mariadb
def test_a_server_that_dies_is_unreachable_and_is_read_on_after_its_restart(shop, monkeypatch):
    with own_server(*BINLOG, "--binlog-ignore-db=mysql", "--debug-no-sync") as server:
        own = Shop(server.new_database())
        assert own.position.server != shop.position.server
        with pytest.raises(SourceError, match="binlog_ignore_db is mysql"):
            Binlog(f"{server.url}/mysql").verify()
        # More than the sockets' buffers hold, so that the server is still sending when it dies.
        own.run("INSERT INTO Sales SELECT seq, REPEAT('x', 50000) FROM seq_1_to_500")
        tables, until = {"sales": own.table("sales")}, own.log.end()
        with monkeypatch.context() as patch, pytest.raises(UnreachableError) as failure:
            rewrite_events(patch, lambda event: server.kill() or [event])
            own.log.read(own.position, until, tables, {}, 10)
        assert sa.make_url(own.url).password not in str(failure.value)
        idle = own.log.read(until, own.position, tables, {}, 10)
        assert (idle.end, rows(idle), idle.unclear) == (until, [], set())

        server.start()
        own.run("INSERT INTO Sales VALUES (501, 'after')")
        assert [int(id) for id, _, _ in rows(own.read())] == list(range(1, 502))

        server.process.terminate()
        server.process.wait()
        server.command.append("--skip-log-bin")
        server.start()
        for ask in (own.log.verify, own.log.end):
            with pytest.raises(SourceError, match="log_bin is OFF"):
                ask()


def test_readers_do_not_disturb_each_other_and_leave_no_threads(shop):
    shop.run(*(f"INSERT INTO Sales SELECT {n}000 + seq, REPEAT('x', 20000) FROM seq_1_to_100" for n in range(8)))
    tables, until = {"sales": shop.table("sales")}, shop.log.end()
    with ThreadPoolExecutor(4) as pool:
        captures = pool.map(lambda most: Binlog(shop.url).read(shop.position, until, tables, {}, most), [800, 1] * 2)
        assert [len(capture.changes["sales"]) for capture in captures] == [800, 100] * 2
    deadline = time.monotonic() + 10
    while shop.run("SELECT id FROM information_schema.processlist WHERE command = 'Binlog Dump'"):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def as_on_mysql(monkeypatch):
    monkeypatch.setattr(mysql, "_start_placed_snapshot", mysql.start_snapshot_under_lock)


@pytest.mark.parametrize("under_lock", [False, True])
def test_a_snapshot_and_the_log_after_it_hold_each_row_once(shop, request, under_lock):
    if under_lock:
        request.getfixturevalue("as_on_mysql")
    done = threading.Event()

    def sell(number):
        with sa.create_engine(shop.url, poolclass=sa.NullPool).connect() as till:
            while not done.is_set():
                till.exec_driver_sql(f"INSERT INTO Sales VALUES ({(number := number + 2)}, 'x')")
                till.commit()
                time.sleep(0.0005)

    snapshots = []
    with ThreadPoolExecutor(2) as pool:
        tills = [pool.submit(sell, first) for first in (0, 1)]
        try:
            for _ in range(8):
                with MySqlSource(shop.url).open("sales", with_position=True) as table:
                    snapshots.append((table.position, table.count(sa.true())))
        finally:
            done.set()
    assert [till.exception() for till in tills] == [None, None]
    assert len({count for _, count in snapshots}) > 4
    total = len(shop.by_query("sales"))
    for shop.position, count in snapshots:
        assert count + len(shop.read().changes["sales"]) == total


@pytest.mark.short_on_mysql
def test_a_snapshot_under_lock_needs_its_privilege_and_gives_way_to_a_long_write(shop, as_on_mysql, monkeypatch):
    with pytest.raises(SourceError, match="needs LOCK TABLES"), MySqlSource(shop.user_with()).open("sales", True):
        pass
    monkeypatch.setattr(mysql, "_LOCK_WAIT_SECONDS", 1)
    with sa.create_engine(shop.url, poolclass=sa.NullPool).connect() as till:
        till.exec_driver_sql("INSERT INTO Sales VALUES (1, 'a')")
        with pytest.raises(UnreachableError, match="Lock wait"), MySqlSource(shop.url).open("sales", True):
            pass


def test_a_view_has_no_position(shop):
    shop.run("CREATE VIEW recent AS SELECT id FROM Sales")
    assert shop.table("recent").cascades == []
    with pytest.raises(SourceError, match="is a view"), MySqlSource(shop.url).open("recent", with_position=True):
        pass
