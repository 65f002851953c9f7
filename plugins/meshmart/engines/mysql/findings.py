"""Whether a MySQL or MariaDB database can serve as the warehouse: version, settings and privileges."""

import secrets
from collections.abc import Iterator

import pymysql
from pymysql.constants import ER
from sqlglot import exp

from meshmart.connections.mysql_server import MySqlServer, server_at
from meshmart.core.findings import Finding
from meshmart.engines.base import Engine
from meshmart.engines.examination import SUBJECT, Examination

# The server checks the privilege first, and then finds that the statement cannot be carried out. Unlike a reading
# of SHOW GRANTS, its answer takes in roles, wildcards, their order of precedence and partial revokes.
_DOOMED = {
    "SELECT": ("SELECT 1 FROM {absent}", ER.NO_SUCH_TABLE),
    "INSERT": ("INSERT INTO {absent} VALUES (1)", ER.NO_SUCH_TABLE),
    "UPDATE": ("UPDATE {absent} SET a = 1", ER.NO_SUCH_TABLE),
    "DELETE": ("DELETE FROM {absent}", ER.NO_SUCH_TABLE),
    "CREATE": ("CREATE TABLE {absent} (a INT, a INT)", ER.DUP_FIELDNAME),
    "DROP": ("DROP TABLE {absent}", ER.BAD_TABLE_ERROR),
    "ALTER": ("ALTER TABLE {absent} ADD a INT", ER.NO_SUCH_TABLE),
    "CREATE VIEW": ("CREATE VIEW {absent} (a, b) AS SELECT 1", ER.VIEW_WRONG_LIST),
    "CREATE TEMPORARY TABLES": ("CREATE TEMPORARY TABLE {absent} (a INT, a INT)", ER.DUP_FIELDNAME),
}
_DENIED = (ER.DBACCESS_DENIED_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR)
# MariaDB's default. PyMySQL cuts an INSERT at 1 MB, but a single row or a table's state goes in one packet.
_USUAL_PACKET = 16 << 20


def examine(engine: Engine) -> Examination:
    with server_at(SUBJECT, engine.url) as server:
        answers = {privilege: _is_granted(server, *probe) for privilege, probe in _DOOMED.items()}
        findings = [server.encryption(SUBJECT), *setting_findings(server), *_privilege_findings(server, answers)]
    return Examination(findings, server.place, engine.reading if answers["SELECT"] else None)


def setting_findings(server: MySqlServer) -> Iterator[Finding]:
    settings = server.settings
    product, oldest = ("MariaDB", (10, 11)) if server.is_mariadb else ("MySQL", (8, 0))
    if server.version < oldest:
        needed = ".".join(map(str, oldest))
        yield Finding(
            "failure", SUBJECT, f"The server is {settings['version']}. Upgrade to {product} {needed} or later."
        )
    for name in ("read_only", "super_read_only", "innodb_read_only"):
        if settings.get(name, "OFF") != "OFF":
            yield Finding("failure", SUBJECT, f"{name} is {settings[name]}. Use the primary server, or turn it off.")
    if settings["local_infile"] != "ON":
        yield Finding("warning", SUBJECT, "local_infile is OFF, so loads are several times slower. Set it to ON.")
    if (packet := int(settings["max_allowed_packet"])) < _USUAL_PACKET:
        text = f"max_allowed_packet is {packet:,} bytes, and a longer statement fails. Raise it to 16M or more."
        yield Finding("warning" if packet >= 1 << 20 else "failure", SUBJECT, text)


def _is_granted(server: MySqlServer, statement: str, expected: int) -> bool | None:
    """None where the server refused for another reason, such as being read-only."""
    try:
        server.rows(statement.format(absent=f"meshmart_absent_{secrets.token_hex(8)}"))
    except pymysql.MySQLError as error:
        if not server.driver.open:
            raise
        return False if error.args[0] in _DENIED else (error.args[0] == expected or None)
    return None


def _privilege_findings(server: MySqlServer, answers: dict[str, bool | None]) -> Iterator[Finding]:
    user, _, host = server.account.rpartition("@")
    account = "@".join(exp.Literal.string(part).sql("mysql") for part in (user, host))
    database = exp.to_identifier(server.database, quoted=True).sql("mysql")
    if missing := ", ".join(name for name, answer in answers.items() if answer is False):
        yield Finding("failure", SUBJECT, f"Privileges are missing. Run: GRANT {missing} ON {database}.* TO {account}")
    if unknown := ", ".join(name for name, answer in answers.items() if answer is None):
        yield Finding("warning", SUBJECT, f"Cannot tell whether {account} has {unknown}. Look at SHOW GRANTS.")
    if all(answers.values()):
        yield Finding("ok", SUBJECT, f"{account} has the privileges that it needs.")
