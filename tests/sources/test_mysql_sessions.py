"""A server's defaults and limits change no value, and its warnings stop a read."""

import pyarrow as pa
import pytest
import sqlalchemy as sa

from meshmart.core.column_types import TEXT
from meshmart.core.errors import MeshmartError, SourceError
from meshmart.core.statements import sql
from meshmart.engines import engine_for
from meshmart.sources.mysql.source import MySqlSource
from tests.support.mariadb_server import BINLOG, QUICK, execute, own_server
from tests.support.mysql_users import LOAD, as_user, on_database, reader
from tests.support.projects import Project
from tests.support.things import declare_things, load_values

ODD_DEFAULTS = (
    "sql_select_limit = 2, max_join_size = 1, sql_auto_is_null = 1, sql_safe_updates = 1, sql_quote_show_create = 0, "
    "autocommit = 0, completion_type = 'RELEASE', tx_isolation = 'READ-UNCOMMITTED', max_sort_length = 64, "
    "character_set_results = latin1, time_zone = '-03:00', lc_time_names = 'de_DE', default_week_format = 3, "
    "max_error_count = 0, max_statement_time = 0.05, "
    "sql_mode = 'ORACLE,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL,TRADITIONAL'"
)


@pytest.fixture(scope="module")
def odd_server(mariadbd):
    """init_connect spares the tests' own user, who has every privilege."""
    with own_server(*QUICK, *BINLOG, "--max-allowed-packet=16M", f"--init-connect=SET {ODD_DEFAULTS}") as server:
        yield server


def test_odd_defaults_of_the_warehouse_change_nothing(tmp_path, odd_server):
    project = Project(tmp_path, as_user(odd_server.new_database(), on_database(LOAD)))
    load_values(project, odd_server.new_database())
    assert project.count("ods_things_current") == 4
    assert project.differences() == {}
    with engine_for(project.warehouse).reading() as warehouse, warehouse.driver.cursor() as cursor:
        cursor.execute("SELECT MONTHNAME('2023-01-01'), WEEK('2024-01-01'), '', SLEEP(0.1)")
        assert cursor.fetchall() == (("January", 0, "", 0),)


@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_odd_defaults_of_the_source_change_nothing(embedded, odd_server, capture):
    shop = odd_server.new_database()
    execute(
        shop,
        "CREATE TABLE things (id INT AUTO_INCREMENT PRIMARY KEY, code CHAR(5), `order` INT INVISIBLE DEFAULT 7)",
        r"INSERT INTO things (code) VALUES ('a'), (''), ('中'), ('\\'), (NULL)",
    )
    declare_things(embedded, reader(shop) + "?charset=latin1", capture, code="text", order="bigint")
    for change in ("DO 1", "UPDATE things SET code = 'b', `order` = 8 WHERE id = 5"):
        execute(shop, change)
        embedded.run()
        expected = execute(shop, "SELECT id, code, `order` FROM things ORDER BY id")
        assert embedded.query("SELECT id, code, `order` FROM ods_things_current ORDER BY id") == expected


def test_pieces_for_other_processes_hold_every_committed_row(odd_server, monkeypatch):
    monkeypatch.setattr("meshmart.sources.mysql.table.PIECE_ROWS", 4)
    shop = odd_server.new_database()
    execute(
        shop,
        "CREATE TABLE things (id INT PRIMARY KEY, code CHAR(5), weight FLOAT, photo BLOB)",
        "INSERT INTO things SELECT seq, 'é', 12345.67, x'00ff' FROM seq_1_to_9",
    )
    with MySqlSource(reader(shop)).open("things") as table:
        pieces = table.pieces(list(table.columns), sa.true(), ["id"])
    with sa.create_engine(shop, poolclass=sa.NullPool).connect() as uncommitted:
        uncommitted.exec_driver_sql("DELETE FROM things")
        rows = pa.Table.from_batches([batch for piece in pieces for batch in piece()]).to_pylist()
    assert len(pieces) == 3
    assert rows == [{"id": str(n), "code": "é", "weight": "12345.67", "photo": "00ff"} for n in range(1, 10)]


@pytest.mark.system
@pytest.mark.parametrize("capture", ["cursor", "binlog"])
def test_a_float_keeps_all_its_digits(embedded, odd_server, capture):
    shop = odd_server.new_database()
    execute(shop, "CREATE TABLE things (id INT PRIMARY KEY, weight FLOAT)", "INSERT INTO things VALUES (1, 0), (2, 0)")
    declare_things(embedded, shop, capture, weight="double")
    for weight in (12345.67, 12345.71, 19.4, 16777215.0, 1.234567e-20):
        execute(shop, f"UPDATE things SET weight = {weight} WHERE id = 1")
        assert embedded.run()["ods_things"].changed
        assert embedded.query("SELECT weight FROM ods_things_current WHERE id = 1") == [(weight,)]


@pytest.mark.system
@pytest.mark.parametrize(("capture", "engine"), [("cursor", "mariadb"), ("binlog", "duckdb")])
def test_rows_longer_than_the_servers_packets_land_whole_and_their_edits_too(embedded, odd_server, capture, engine):
    shop = odd_server.new_database()
    embedded.warehouse = odd_server.new_database() if engine == "mariadb" else embedded.warehouse
    execute(
        shop,
        "CREATE TABLE things (id INT PRIMARY KEY, photo LONGBLOB, story LONGTEXT, n INT)",
        "INSERT INTO things VALUES (1, REPEAT(x'fe', 9000000), REPEAT('''', 9000000), 1), (2, '', '', 2)",
    )
    declare_things(embedded, shop, capture, photo="text", story="text", n="bigint")
    for n, last in ((1, "'"), (5, "'"), (5, "z")):
        execute(shop, f'UPDATE things SET n = {n}, story = INSERT(story, 9000000, 1, "{last}") WHERE id = 1')
        embedded.run()
        rows = embedded.query("SELECT photo, story, n FROM ods_things_current ORDER BY id")
        is_whole = rows == [("fe" * 9_000_000, "'" * 8_999_999 + last, n), ("", "", 2)]
        assert is_whole


def test_a_warning_stops_a_read_or_a_checksum_without_quoting_the_value(odd_server):
    shop = odd_server.new_database()
    execute(
        shop,
        "CREATE TABLE people (name TEXT)",
        "INSERT INTO people VALUES ('Ayesha')",
        "CREATE VIEW things AS SELECT name + 1 AS n FROM people",
    )
    for ask in (lambda table: list(table.read(["n"], sa.true())), lambda table: table.checksum(["n"], sa.true())):
        with (
            pytest.raises(SourceError, match="warning 1292 while things was read") as refusal,
            MySqlSource(shop).open("things") as table,
        ):
            ask(table)
        assert "Ayesha" not in str(refusal.value)


def test_a_result_that_the_warehouse_cuts_is_refused(odd_server):
    with (
        pytest.raises(MeshmartError, match="max_allowed_packet"),
        engine_for(odd_server.new_database()).writing() as warehouse,
    ):
        warehouse.pull(sql("SELECT REPEAT('x', 17000000)"), {"long": TEXT})
