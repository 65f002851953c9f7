"""Users of a server who have only the privileges that the manual lists."""

import re
import uuid

import sqlalchemy as sa

from tests.support.mariadb_server import execute
from tests.support.projects import REPOSITORY

MANUAL = (REPOSITORY / "docs/reference/connections.md").read_text(encoding="utf-8")
READ, CAPTURE, LOAD = re.findall(r"^GRANT (.+?)\s+ON ", MANUAL, re.MULTILINE)


def as_user(url, *grants):
    """A new user. In a grant, {database} is the URL's and {user} the new user."""
    address, name = sa.make_url(url), f"u{uuid.uuid4().hex[:12]}"
    user = f"{name}@'127.0.0.1'"
    statements = (grant.format(database=address.database, user=user) for grant in grants)
    execute(url, f"CREATE USER {user} IDENTIFIED BY 'user-secret'", *statements)
    return address.set(username=name, password="user-secret").render_as_string(hide_password=False)


def on_database(privileges):
    return f"GRANT {privileges} ON {{database}}.* TO {{user}}"


def reader(url):
    return as_user(url, on_database("SELECT"), "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}")
