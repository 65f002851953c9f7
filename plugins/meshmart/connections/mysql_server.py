"""What a MySQL server says about itself and about the connection to it, for sources and warehouses alike."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymysql
from pymysql.constants import ER

from meshmart.connections.databases import connect, driver_of, failures_of, parse_url
from meshmart.connections.encryption import encryption_finding
from meshmart.core.findings import Finding


class MySqlServer:
    def __init__(self, driver: pymysql.Connection) -> None:
        self.driver = driver
        self.settings: dict[str, str] = dict(self.rows("SHOW VARIABLES"))
        self.is_mariadb = "mariadb" in self.settings["version"].lower()
        self.version = tuple(map(int, re.findall(r"\d+", self.settings["version"])[:2]))
        ((self.database, self.account),) = self.rows("SELECT DATABASE(), CURRENT_USER()")

    def rows(self, statement: str) -> tuple[Any, ...]:
        with self.driver.cursor() as cursor:
            cursor.execute(statement)
            return tuple(cursor.fetchall())

    @property
    def place(self) -> str:
        """The same for one database, by whatever host name and user it is reached."""
        names = ("server_uuid", "server_uid", "hostname", "port", "datadir")
        return repr([self.database, *map(self.settings.get, names)])

    def encryption(self, subject: str) -> Finding:
        driver: Any = self.driver
        protocol = verified = None
        if isinstance(socket := driver._sock, ssl.SSLSocket):
            protocol = socket.version()
            if socket.context.verify_mode == ssl.CERT_REQUIRED:
                verified = "certificate and host name" if socket.context.check_hostname else "certificate"
        host = "localhost" if driver.unix_socket else driver.host
        return encryption_finding(subject, host, protocol, verified, "ssl_ca=FILE")


def has_md5(driver: pymysql.Connection) -> bool:
    """From MySQL 9.6 on, MD5() and SHA1() come with a component. Under FIPS, MD5() gives zeros."""
    try:
        with driver.cursor() as cursor:
            cursor.execute("SELECT MD5('a') LIKE '0cc175b9%'")
            return cursor.fetchone() == (1,)
    except pymysql.MySQLError as error:
        if error.args[0] not in (ER.SP_DOES_NOT_EXIST, ER.PROCACCESS_DENIED_ERROR):
            raise
        return False


@contextmanager
def server_at(role: str, location: str) -> Iterator[MySqlServer]:
    with failures_of(role, location), connect(parse_url(location), autocommit=True) as connection:
        yield MySqlServer(driver_of(connection))
