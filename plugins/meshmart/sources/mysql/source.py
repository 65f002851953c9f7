"""A MySQL or MariaDB database as a source."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from meshmart.connections.databases import failures_of
from meshmart.connections.mysql_server import server_at
from meshmart.core.findings import Finding
from meshmart.project.shards import is_pattern
from meshmart.sources.base import SourceExamination
from meshmart.sources.database import DatabaseSource, DatabaseTable
from meshmart.sources.mysql.binlog.definitions import verify_decodable
from meshmart.sources.mysql.binlog.reader import Binlog
from meshmart.sources.mysql.server import Server
from meshmart.sources.mysql.shards import open_shards
from meshmart.sources.mysql.table import MySqlTable, parts_of


class MySqlSource(DatabaseSource):
    @contextmanager
    def open(self, table: str, with_position: bool = False, skipped: Collection[str] = ()) -> Iterator[DatabaseTable]:
        with failures_of("source", self.location), self.connect() as connection:
            try:
                opened = (
                    open_shards(connection, table, skipped, with_position)
                    if is_pattern(table)
                    else MySqlTable(connection, table, with_position)
                )
                for part in parts_of(opened) if with_position else ():
                    verify_decodable(part)
                yield opened
            finally:
                connection.invalidate()

    def examine(self, subject: str, with_binlog: bool) -> SourceExamination:
        with server_at("source", self.location) as server:
            place, findings = server.place, [server.encryption(subject)]
        with failures_of("source", self.location), self.connect() as connection:
            if Server(connection).is_stopped_replica():
                text = "It is a replica that does not follow its primary now, so its rows may be old."
                findings.append(Finding("warning", subject, f"{text} See SHOW REPLICA STATUS."))
        problems = Binlog(self.location).problems() if with_binlog else []
        findings += [Finding("failure", subject, problem) for problem in problems]
        if has_binlog := with_binlog and not problems:
            findings.append(Finding("ok", subject, "Its binlog can be captured."))
        return SourceExamination(findings, place, has_binlog)
