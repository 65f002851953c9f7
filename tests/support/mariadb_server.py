"""A MariaDB server of our own, on a free loopback port."""

import getpass
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pymysql
import sqlalchemy as sa

QUICK = ("--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0", "--debug-no-sync")
"""For a server that no test kills."""
BINLOG = ("--log-bin=binlog", "--binlog-format=ROW", "--binlog-row-image=FULL", "--binlog-row-metadata=FULL")


def program(name):
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"]))


def connection_to(url, **options):
    address = sa.make_url(url)
    login = {"user": address.username, "password": address.password or "", "database": address.database}
    # Later releases try TLS unasked.
    tls = {"ssl": {"check_hostname": False}} if pymysql.VERSION < (1, 2) else {}
    return pymysql.connect(host=address.host, port=address.port or 3306, **login, **tls | options)


def _without_sequences(statement):
    """Oracle's MySQL lacks MariaDB's tables of numbers, such as seq_1_to_9."""
    numbers = r"""JSON_TABLE(CONCAT('[0', REPEAT(',0', \2 - \1), ']'), '$[*]' COLUMNS (n FOR ORDINALITY)) AS numbers"""
    return re.sub(
        r"\bseq_(\d+)_to_(\d+)\b", rf"(SELECT CAST(n AS SIGNED) + \1 - 1 AS seq FROM {numbers}) AS \g<0>", statement
    )


def execute(url, *statements, rows=None):
    """Runs statements as they are, and returns the last one's rows. With `rows`, runs each once for every row."""
    with connection_to(url, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in (
            statements if "MariaDB" in connection.get_server_info() else map(_without_sequences, statements)
        ):
            cursor.execute(statement) if rows is None else cursor.executemany(statement, rows)
        return list(cursor.fetchall())


class Server:
    """Any server whose user may create databases."""

    def __init__(self, url):
        self.url = url
        self.databases = []

    @cached_property
    def is_mariadb(self):
        return "MariaDB" in execute(self.url, "SELECT @@version")[0][0]

    @contextmanager
    def set_globally(self, **settings):
        (before,) = execute(self.url, "SELECT " + ", ".join(f"@@global.{name}" for name in settings))
        try:
            execute(self.url, *(f"SET GLOBAL {name} = {value!r}" for name, value in settings.items()))
            yield
        finally:
            execute(self.url, *(f"SET GLOBAL {name} = {old!r}" for name, old in zip(settings, before, strict=True)))

    def new_database(self):
        self.databases.append(name := f"meshmart_test_{uuid.uuid4().hex[:12]}")
        execute(self.url, f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return sa.make_url(self.url).set(database=name).render_as_string(hide_password=False)

    def drop_databases(self):
        execute(self.url, *(f"DROP DATABASE {name}" for name in self.databases), "SELECT 1")
        self.databases = []


class OwnServer(Server):
    def __init__(self, folder, options):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        password = secrets.token_hex(12)
        super().__init__(f"mysql+pymysql://tester:{password}@127.0.0.1:{port}")
        self.folder = folder
        common = ["--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder}", f"--user={getpass.getuser()}"]
        subprocess.run([program("mariadb-install-db"), *common, "--skip-test-db"], check=True, capture_output=True)
        (folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS tester@'127.0.0.1' IDENTIFIED BY '{password}';\n"
            "GRANT ALL ON *.* TO tester@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        self.command = [
            program("mariadbd"),
            *common,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={folder / 'socket'}",
            f"--init-file={folder / 'init.sql'}",
            f"--log-error={folder / 'error.log'}",
            "--skip-name-resolve",
            "--max-allowed-packet=128M",
            *options,
        ]

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + 120
        while True:
            try:
                execute(self.url, "SELECT 1")
                return
            except pymysql.OperationalError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((self.folder / "error.log").read_text()) from None
                time.sleep(0.1)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def own_server(*options):
    with tempfile.TemporaryDirectory(prefix="mariadb-") as folder:
        server = OwnServer(Path(folder), options)
        try:
            server.start()
            yield server
        finally:
            server.kill()
