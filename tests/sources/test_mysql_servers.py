"""What differs from one MySQL server to the next: its functions, its rules for tables, its grants and its greeting."""

import hashlib
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy as sa

from meshmart.core.errors import MeshmartError, SourceError
from meshmart.engines import engine_for
from meshmart.operations.check import check
from meshmart.sources.mysql.binlog import Binlog
from meshmart.sources.mysql.source import MySqlSource
from meshmart.sources.mysql.table import MySqlTable
from tests.support.examples import metro_in_mariadb
from tests.support.mariadb_server import execute
from tests.support.mysql_users import CAPTURE, LOAD, READ, as_user, on_database
from tests.support.projects import Project, assert_metro_answers
from tests.support.things import declare_things

pytestmark = pytest.mark.short_on_mysql


def failures(project, monkeypatch):
    monkeypatch.setenv("MESHMART_SOURCE", project.source)
    monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)
    return [finding.text for finding in check(project.root) if finding.level == "failure"]


def version_of(server):
    return execute(server.url, "SELECT @@version")[0][0]


@pytest.mark.system
def test_metro_gives_its_nine_answers_to_users_with_the_least_privileges(mariadb, metro_data, tmp_path):
    source = as_user(metro_in_mariadb(mariadb, metro_data), on_database(READ))
    project = Project(tmp_path, as_user(mariadb.new_database(), on_database(LOAD)), source)
    project.as_metro().run()
    assert_metro_answers(project.root, project.warehouse)


def test_a_checksum_is_the_sum_of_the_rows_digests(mariadb):
    """With MD5 it is the sum that release 0.2.1 stored, so that an upgrade need not read the table again."""
    url = mariadb.new_database()
    execute(url, "CREATE TABLE t (n INT, s VARCHAR(9))", "INSERT INTO t VALUES (1, 'a,b'), (2, NULL), (3, 'NULL')")
    digest = hashlib.sha256 if version_of(mariadb).startswith("9.") else hashlib.md5
    expected = sum(int(digest(row).hexdigest()[:15], 16) for row in (b"'1','a,b'", b"'2',NULL", b"'3','NULL'"))
    with MySqlSource(as_user(url, on_database("SELECT"))).open("t") as table:
        assert table.checksum(["n", "s"], sa.true()) == (3, str(expected))


def test_a_server_that_loses_md5_is_read_once_more_and_no_change_is_missed(embedded, mariadb, monkeypatch):
    declare_things(embedded, url := mariadb.new_database(), note="text")
    embedded.settings(reconcile={"range_rows": 10})
    execute(
        url,
        "CREATE TABLE things (id INT PRIMARY KEY, note TEXT)",
        "INSERT INTO things SELECT seq, 'a' FROM seq_1_to_45",
    )
    embedded.run()
    monkeypatch.setattr(MySqlTable, "_has_md5", False)
    execute(url, "UPDATE things SET note = 'b' WHERE id = 3", "DELETE FROM things WHERE id = 24")
    embedded.run()
    assert embedded.query("SELECT id, note FROM ods_things_current ORDER BY id") == execute(url, "SELECT * FROM things")

    read, query = [], MySqlTable.read
    monkeypatch.setattr(MySqlTable, "read", lambda *given: (read.append(len(one)) or one for one in query(*given)))
    execute(url, "UPDATE things SET note = 'c' WHERE id = 14")
    embedded.run()
    assert embedded.lines("SELECT id FROM ods_things_current WHERE note = 'c'") == ["14"]
    assert 10 <= sum(read) < 20


def test_md5_in_a_select_is_computed_or_else_refused_by_check_and_by_the_run(mariadb, tmp_path, monkeypatch):
    project = Project(tmp_path, as_user(mariadb.new_database(), on_database(LOAD)))
    project.declare("ods_words", kind="full", key=["word"], columns={"word": "text"})
    project.declare("dm_digests", "SELECT md5(word) AS digest FROM ods_words", kind="mart")
    project.write("include/sql/reports/digests.sql", "SELECT SHA1(word) AS digest FROM ods_words")
    project.export("words", "word", "tea")
    if not version_of(mariadb).startswith("9."):
        assert failures(project, monkeypatch) == []
        project.run()
        assert project.lines("SELECT digest FROM dm_digests") == [hashlib.md5(b"tea").hexdigest()]
        monkeypatch.setattr("meshmart.engines.mysql.warehouse.has_md5", lambda _: False)
    mart, report = failures(project, monkeypatch)
    assert "dm_digests.sql: The warehouse's server has no MD5()" in mart
    assert "digests.sql: The warehouse's server has no SHA1()" in report
    with pytest.raises(MeshmartError, match=r"no MD5\(\). Write SHA2"):
        project.run(full_refresh=True)


@pytest.mark.system
def test_tables_without_a_key_load_where_the_server_requires_primary_keys(mariadb, tmp_path, monkeypatch):
    project = Project(tmp_path, as_user(mariadb.new_database(), on_database(LOAD)))
    for kind in ("full", "snapshot"):
        project.declare(f"ods_{kind}", kind=kind, source="words", columns={"word": "text"})
    audit = {"name": "at most twice", "wrong_rows": "SELECT word FROM dm_words GROUP BY word HAVING COUNT(*) > 2"}
    project.declare("dm_words", "SELECT word FROM ods_full", kind="mart", audits=[audit])
    project.export("words", "word", "tea")
    project.run(tables=["ods_full"])
    project.export("words", "word", "tea", "tea", "rye")
    setting = "innodb_force_primary_key" if mariadb.is_mariadb else "sql_require_primary_key"
    with mariadb.set_globally(**{setting: 1}):
        assert failures(project, monkeypatch) == []
        project.run()
        engine_for(project.warehouse).scrub(["ods_full", "dm_words"])
        assert project.differences() == {}
    words = execute(project.warehouse, "SELECT * FROM dm_words ORDER BY word")
    assert [word for word, _batch in words] == ["rye", "tea", "tea"]
    assert project.lines("SELECT word FROM ods_snapshot ORDER BY word") == ["rye", "tea", "tea"]


def test_grants_on_single_columns_and_on_a_view_are_enough_to_read_by_query(embedded, binlog_server, monkeypatch):
    url = binlog_server.new_database()
    execute(
        url,
        "CREATE TABLE things (id INT PRIMARY KEY, card CHAR(4), note TEXT)",
        "CREATE VIEW notes AS SELECT note FROM things",
        "INSERT INTO things VALUES (1, '4111', 'a')",
    )
    grants = ("GRANT SELECT (id, note) ON things TO {user}", "GRANT SELECT ON notes TO {user}")
    declare_things(embedded, user := as_user(url, *grants, f"GRANT {CAPTURE} ON *.* TO {{user}}"))
    embedded.declare("ods_notes", kind="full", columns={"note": "text"})
    assert failures(embedded, monkeypatch) == []
    embedded.run()
    assert embedded.query("SELECT * FROM ods_things_current") == [(1, "a")]
    assert embedded.lines("SELECT note FROM ods_notes") == ["a"]

    declare_things(embedded, user, capture="binlog")
    (refusal,) = failures(embedded, monkeypatch)
    assert "needs SELECT on all of things" in refusal


@pytest.mark.filterwarnings("error")
def test_a_type_that_we_do_not_know_lands_as_its_bytes_or_is_omitted(embedded, mariadb):
    has_vectors = version_of(mariadb).startswith("9.")
    kind, value = ("VECTOR(2)", "STRING_TO_VECTOR('[1, 2]')") if has_vectors else ("POINT", "POINT(1, 2)")
    declare_things(embedded, url := mariadb.new_database())
    embedded.declare("ods_without", kind="full", source="things", columns={"id": "integer"}, omit=["odd"])
    execute(url, f"CREATE TABLE things (id INT PRIMARY KEY, odd {kind})", f"INSERT INTO things VALUES (1, {value})")
    embedded.run()
    assert embedded.query("SELECT * FROM ods_things_current") == execute(url, "SELECT id, LOWER(HEX(odd)) FROM things")
    assert embedded.lines("SELECT id FROM ods_without") == ["1"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ADD old TEXT CHARACTER SET swe7", "in the column old, the character set swe7"),
        pytest.param("ADD packed TEXT COMPRESSED", "packed is COMPRESSED", marks=pytest.mark.only_on_mariadb),
        pytest.param("ADD SYSTEM VERSIONING", "SYSTEM VERSIONING", marks=pytest.mark.only_on_mariadb),
    ],
)
def test_check_names_a_table_whose_binlog_would_stop_the_run(embedded, binlog_server, monkeypatch, change, cause):
    declare_things(embedded, url := binlog_server.new_database(), capture="binlog")
    execute(url, "CREATE TABLE things (id INT PRIMARY KEY)", f"ALTER TABLE things {change}")
    (refusal,) = failures(embedded, monkeypatch)
    assert cause in refusal


def test_a_decimal_with_more_places_than_declared_is_quarantined_however_small_they_are(embedded, mariadb):
    declare_things(embedded, url := mariadb.new_database(), price="decimal(8,2)")
    rows = "INSERT INTO things SELECT seq, 1.5 + (seq = 1) * 0.000000000000000001 FROM seq_1_to_200"
    execute(url, "CREATE TABLE things (id INT PRIMARY KEY, price DECIMAL(30,18))", rows)
    embedded.run()
    assert embedded.lines("SELECT MIN(id), SUM(price) FROM ods_things_current") == ["2,298.50"]
    assert embedded.count("meta_quarantine") == 1


def test_a_broken_view_is_refused_in_the_servers_words(mariadb):
    url = mariadb.new_database()
    execute(url, "CREATE TABLE t (n INT)", "CREATE VIEW v AS SELECT n FROM t", "DROP TABLE t")
    with pytest.raises(MeshmartError, match="references invalid table"), MySqlSource(url).open("v") as table:
        list(table.read(["n"], sa.true()))


def test_a_server_that_compresses_its_binlog_is_refused_by_name(binlog_server):
    setting = "log_bin_compress" if binlog_server.is_mariadb else "binlog_transaction_compression"
    with binlog_server.set_globally(**{setting: 1}), pytest.raises(SourceError, match=f"{setting} is ON"):
        Binlog(binlog_server.new_database()).verify()


@contextmanager
def greeting_as(version, url):
    """A proxy for one connection, which announces a version of its own, as ProxySQL does."""
    address = sa.make_url(url)

    def relay(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with listener.accept()[0] as client, socket.create_connection((address.host, address.port)) as server:
            greeting = b"\n" + version + b"\0" + server.recv(1 << 16)[5:].partition(b"\0")[2]
            client.sendall(len(greeting).to_bytes(4, "little") + greeting)
            threading.Thread(target=relay, args=(server, client), daemon=True).start()
            relay(client, server)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield address.set(port=listener.getsockname()[1]).render_as_string(hide_password=False)


def test_the_warehouse_goes_by_what_the_server_is_and_not_by_its_greeting(mariadb):
    other = b"8.0.11" if mariadb.is_mariadb else b"5.5.5-10.11.6-MariaDB"
    with greeting_as(other, mariadb.new_database()) as url, engine_for(url).reading() as warehouse:
        assert warehouse.driver.get_server_info() == other.decode()
        assert warehouse.rows("SELECT 'a' = 'a ', 'a' = 'A'") == [(0, 0)]
