"""Every wait ends, or says what it is for."""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
import sqlalchemy as sa

from meshmart.core.errors import UnreachableError
from meshmart.engines import engine_for
from meshmart.sources.mysql.binlog import Binlog, reader, stream
from meshmart.sources.mysql.source import MySqlSource
from tests.support.mariadb_server import execute


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("meshmart.connections.mysql_client.QUIET_SECONDS", 0.2)
    monkeypatch.setattr("meshmart.engines.duckdb.engine.PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("meshmart.engines.mysql.engine.PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("meshmart.core.waiting.REMINDER_SECONDS", 0)


@pytest.fixture
def shop(binlog_server):
    url = binlog_server.new_database()
    execute(url, "CREATE TABLE things (id INT PRIMARY KEY)", "INSERT INTO things VALUES (1)")
    return url


def ids(table):
    return [row["id"] for batch in table.read(["id"], sa.true()) for row in batch.to_pylist()]


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        os.waitpid(server.process.pid, os.WUNTRACED)
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextmanager
def relayed(url):
    """Gives a URL that leads to the same server, and an event after which its first connection drops all bytes."""
    address, is_cut, is_done = sa.make_url(url), threading.Event(), threading.Event()

    def relay():
        peers = {}
        with ExitStack() as opened:
            while not is_done.is_set():
                for ready in select.select([door, *peers], [], [], 0.05)[0]:
                    if ready is door:
                        near = opened.enter_context(door.accept()[0])
                        far = opened.enter_context(socket.create_connection((address.host, address.port)))
                        peers |= {near: far, far: near}
                    elif ready in peers and not (data := ready.recv(1 << 16)):
                        del peers[peers.pop(ready)]
                    elif ready in peers and not (is_cut.is_set() and ready in list(peers)[:2]):
                        peers[ready].sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as door, ThreadPoolExecutor(1) as pool:
        pool.submit(relay)
        try:
            yield address.set(port=door.getsockname()[1]).render_as_string(hide_password=False), is_cut
        finally:
            is_done.set()


def test_a_source_that_accepts_the_connection_and_never_answers_is_unreachable(monkeypatch):
    monkeypatch.setattr("meshmart.connections.mysql_client.CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = MySqlSource(f"mysql+pymysql://me@127.0.0.1:{silent.getsockname()[1]}/shop")
        with pytest.raises(UnreachableError, match="timed out"), source.open("things"):
            pass


@pytest.mark.only_on_mariadb
def test_a_server_that_hangs_ends_a_query(shop, binlog_server):
    with (
        pytest.raises(UnreachableError, match="stopped answering"),
        MySqlSource(f"{shop}?connect_timeout=1").open("things") as table,
        frozen(binlog_server),
    ):
        ids(table)


@pytest.mark.only_on_mariadb
def test_a_server_that_hangs_ends_a_read_of_its_binlog(shop, binlog_server, monkeypatch):
    monkeypatch.setattr(reader, "_SILENT_SECONDS", 0.5)
    read = stream._packet

    def read_from_frozen(file):
        with frozen(binlog_server):
            while True:
                read(file)

    monkeypatch.setattr(stream, "_packet", read_from_frozen)
    with pytest.raises(UnreachableError, match="while reading its binlog"):
        Binlog(shop).verify()


def test_a_connection_that_the_network_has_dropped_ends_although_the_server_is_up(shop):
    with (
        relayed(shop) as (url, is_cut),
        pytest.raises(UnreachableError, match="stopped answering"),
        MySqlSource(url).open("things") as table,
    ):
        is_cut.set()
        ids(table)


def test_a_long_query_is_waited_for_unless_the_url_has_a_limit(shop, caplog):
    execute(shop, "CREATE VIEW slow AS SELECT id + SLEEP(1.5) AS id FROM things")
    with MySqlSource(shop).open("slow") as table:
        assert [float(value) for value in ids(table)] == [1]
    assert "User sleep" in caplog.text
    with pytest.raises(UnreachableError), MySqlSource(f"{shop}?read_timeout=1").open("slow") as table:
        ids(table)


def test_a_locked_source_table_is_named_as_the_reason_and_given_up(shop, monkeypatch, caplog):
    monkeypatch.setattr("meshmart.sources.mysql.table.TABLE_LOCK_SECONDS", 1)
    with sa.create_engine(shop, poolclass=sa.NullPool).connect() as locker:
        locker.exec_driver_sql("LOCK TABLES things WRITE")
        with pytest.raises(UnreachableError, match="Lock wait timeout"), MySqlSource(shop).open("things") as table:
            ids(table)
    assert "metadata lock" in caplog.text


def test_a_wait_for_the_warehouse_names_its_holder_again_and_again(new_warehouse, monkeypatch):
    url, messages, is_repeated = new_warehouse(), [], threading.Event()

    def hear(record):
        messages.append(record.getMessage())
        if len(messages) == 2:
            is_repeated.set()

    def write():
        with engine_for(url).writing():
            pass

    monkeypatch.setattr(logging.getLogger("meshmart.core.waiting"), "handle", hear)
    monkeypatch.setattr(sys, "argv", ["/bin/meshmart", "forget", "Ayesha"])
    with ThreadPoolExecutor(1) as pool, engine_for(url).writing() as warehouse:
        driver = getattr(warehouse.state, "driver", None)
        holder = f"connection {driver.thread_id()} of " if driver else f"meshmart forget, process {os.getpid()} on "
        waiter = pool.submit(write)
        assert is_repeated.wait(60)
    waiter.result()
    assert all(f"the lock 'warehouse', which is held by {holder}" in message for message in messages[:2])


@pytest.mark.parametrize("command", [("sql", "SELECT * FROM ods_notes"), ("report", "notes")])
def test_an_open_pager_holds_no_lock(embedded, command):
    embedded.settings()
    embedded.declare("ods_notes", kind="full", key=["id"], columns={"id": "bigint", "note": "text"})
    embedded.write("include/sql/reports/notes.sql", "SELECT id, note FROM ods_notes")
    embedded.export("notes", "id,note", *(f"{n},{'x' * 1000}" for n in range(2000)))
    embedded.run()
    engine, program = engine_for(embedded.warehouse), [sys.executable, "-m", "meshmart", *command]
    engine.before_long_wait = lambda: pytest.fail("The warehouse is still locked.")
    with subprocess.Popen(program, cwd=embedded.root, env=embedded.environment, stdout=subprocess.PIPE) as paged:
        assert paged.stdout.readline().startswith(b"id,note")
        with engine.writing():
            assert len(paged.stdout.readlines()) == 2000
