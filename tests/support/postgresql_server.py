"""A PostgreSQL server of our own, on a free loopback port."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2
import sqlalchemy as sa

from tests.support.ports import free_port, wait_until_up


def postgresql_program(name):
    """Debian keeps the server's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: float(folder.parent.name))
    return shutil.which(name, path=os.pathsep.join([*map(str, reversed(debian)), os.environ.get("PATH", "")]))


def execute(url, *statements):
    """Runs statements as they are, and returns the last one's rows."""
    plain = sa.make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)
    with closing(psycopg2.connect(plain)) as connection:
        connection.autocommit = True
        with connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []


class PostgreSql:
    def __init__(self, port, user, password):
        self.port, self.url = port, f"postgresql+psycopg2://{user}:{password}@127.0.0.1:{port}/postgres"

    def new_database(self, name=None):
        name = name or f"meshmart_test_{uuid.uuid4().hex[:12]}"
        execute(self.url, f"CREATE DATABASE {name}")
        return sa.make_url(self.url).set(database=name).render_as_string(hide_password=False)


@contextmanager
def postgresql_server(*options, user="tester", password=None):
    """`options` are settings such as `timezone=Asia/Shanghai`. The user is a superuser."""
    server = PostgreSql(free_port(), user, password := password or secrets.token_hex(12))
    # PostgreSQL refuses to run as root, and another user may not reach what TMPDIR names.
    owner = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="postgresql-", dir="/tmp") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        for path in (folder, folder / "password") if owner else ():
            shutil.chown(path, owner["user"])
        data = f"--pgdata={folder / 'data'}"
        login = [f"--username={user}", f"--pwfile={folder / 'password'}", "--auth=scram-sha-256"]
        initdb = [postgresql_program("initdb"), data, *login, "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, cwd=folder, **owner)
        settings = ["listen_addresses=127.0.0.1", f"port={server.port}", "unix_socket_directories=", "fsync=off"]
        command = [
            postgresql_program("postgres"),
            "-D",
            folder / "data",
            *(f"--{one}" for one in (*settings, *options)),
        ]
        with (log := folder / "server.log").open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder, **owner)
        try:
            wait_until_up(process, log, lambda: execute(server.url, "SELECT 1"), psycopg2.OperationalError)
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
