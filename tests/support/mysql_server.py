"""A server of our own of Oracle's MySQL, as `make mysql` installs it, on a free loopback port."""

import getpass
import os
import platform
import secrets
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pymysql

from tests.support.mariadb_server import BINLOG, Server, execute
from tests.support.ports import free_port, wait_until_up

VERSIONS = ("8.4", "9.6")
HOME = Path(os.environ.get("MESHMART_TEST_MYSQL_HOME") or Path(__file__).parents[2] / ".venv/mysql")
_EMULATOR = () if platform.machine() == "x86_64" else ("qemu-x86_64", "-L", "/usr/x86_64-linux-gnu")
_QUICK = (
    *("--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0", "--innodb-doublewrite=OFF", "--sync-binlog=0"),
    *("--innodb-redo-log-capacity=32M", "--innodb-log-writer-threads=OFF", "--performance-schema=OFF"),
)


def is_installed(version):
    return (HOME / version / "bin/mysqld").exists()


@contextmanager
def mysql_server(version):
    """At UTC+8 and with a row binlog."""
    port, password = free_port(), secrets.token_hex(12)
    server = Server(f"mysql+pymysql://tester:{password}@127.0.0.1:{port}")
    with tempfile.TemporaryDirectory(prefix="mysql-") as name:
        folder = Path(name)
        common = [*_EMULATOR, HOME / version / "bin/mysqld", "--no-defaults", f"--basedir={HOME / version}", *_QUICK]
        common += [f"--datadir={folder / 'data'}", f"--tmpdir={folder}", f"--user={getpass.getuser()}"]
        subprocess.run([*common, "--initialize-insecure"], check=True, capture_output=True)
        (folder / "init.sql").write_text(
            f"CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{password}';\n"
            "GRANT ALL ON *.* TO tester@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        local = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}", "--mysqlx=OFF"]
        options = [f"--init-file={folder / 'init.sql'}", "--skip-name-resolve", "--max-allowed-packet=128M", *BINLOG]
        options += ["--default-time-zone=+08:00", "--local-infile=ON", "--thread-stack=8M", "--secure-file-priv="]
        with (log := folder / "server.log").open("w") as output:
            process = subprocess.Popen([*common, *local, *options], stdout=output, stderr=output)
        try:
            wait_until_up(process, log, lambda: execute(server.url, "SELECT 1"), pymysql.OperationalError)
            yield server
        finally:
            process.kill()
            process.wait()
