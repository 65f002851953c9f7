"""A PostgreSQL database as a source."""

import re
from importlib.util import find_spec
from typing import Any

import sqlalchemy as sa

from meshmart.connections.databases import connect, failures_of
from meshmart.connections.encryption import encryption_finding
from meshmart.core.errors import MeshmartError
from meshmart.sources.base import SourceExamination
from meshmart.sources.database import DatabaseSource
from meshmart.sources.postgresql import catalog
from meshmart.sources.postgresql.table import PostgreSqlTable

# By the system's defaults, a server that has gone would be waited for for two hours.
_DEFAULTS = {"application_name": "meshmart", "keepalives_idle": "15", "keepalives_interval": "5"}
_VERIFIED = {"verify-ca": "certificate", "verify-full": "certificate and host name"}


class PostgreSqlSource(DatabaseSource):
    tables = PostgreSqlTable

    def __init__(self, location: str) -> None:
        super().__init__(re.sub(r"^[\w+]+://", "postgresql+psycopg2://", location))
        self.location = location

    def connect(self) -> sa.Connection:
        if not find_spec("psycopg2"):
            raise MeshmartError("A PostgreSQL source needs its driver: pip install '/path/to/meshmart[postgresql]'")
        return connect(self.url.set(query={**_DEFAULTS, **self.url.query, "client_encoding": "UTF8"}))

    def contents(self, connection: sa.Connection) -> tuple[list[str], list[str]]:
        return catalog.contents(connection)

    def _examine_connection(self, subject: str) -> SourceExamination:
        with failures_of("source", self.location), self.connect() as connection:
            driver: Any = connection.connection.driver_connection
            protocol = driver.info.ssl_attribute("protocol") if driver.info.ssl_in_use else None
            verified = _VERIFIED.get(driver.info.dsn_parameters.get("sslmode"))
            options = "sslmode=verify-full&sslrootcert=FILE"
            return SourceExamination([encryption_finding(subject, driver.info.host, protocol, verified, options)])
