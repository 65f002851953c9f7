"""What a MySQL server says about itself and about the connection to it, for sources and warehouses alike."""

import ipaddress
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymysql

from meshmart.connections.databases import connect, driver_of, failures_of, parse_url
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
        is_local = bool(driver.unix_socket) or _is_loopback(driver.host)
        if not isinstance(socket := driver._sock, ssl.SSLSocket):
            state, remedy = "not encrypted", "Turn on TLS at the server, and add ssl_ca=FILE to the URL."
        elif socket.context.verify_mode != ssl.CERT_REQUIRED:
            state = f"encrypted by {socket.version()}, but the server's certificate is not verified"
            remedy = "Add ssl_ca=FILE to the URL."
        else:
            verified = "certificate and host name" if socket.context.check_hostname else "certificate"
            return Finding("ok", subject, f"The connection is encrypted by {socket.version()}, {verified} verified.")
        if is_local:
            return Finding("ok", subject, f"The connection is {state}. It stays on this machine.")
        return Finding("warning", subject, f"The connection is {state}. {remedy}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextmanager
def server_at(role: str, location: str) -> Iterator[MySqlServer]:
    with failures_of(role, location), connect(parse_url(location), autocommit=True) as connection:
        yield MySqlServer(driver_of(connection))
