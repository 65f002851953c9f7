"""Reads the sources and the warehouse from Airflow's connections."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException, AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import CommsDecoder, ErrorResponse, GetConnection
from airflow.sdk.log import mask_secret
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from meshmart.connections.locations import STATE_FOLDER, Connections
from meshmart.connections.tls import empty_options
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.project.current import project_at

_SECRET = re.compile("passw|secret|token", re.IGNORECASE)
_SCHEMES = dict.fromkeys(("mysql", "mariadb", "mysql+pymysql", "mariadb+pymysql"), "mysql+pymysql")
_SCHEMES |= dict.fromkeys(("postgres", "postgresql"), "postgresql")


def resolve_connections(root: Path) -> Connections:
    """Airflow's connections, merged with the variables of the same names."""
    connections = Connections.resolve(project_at(root), lambda conn_id: _location(root, conn_id))
    for url in connections.locations:
        _mask_password(url)
    return connections


def _location(root: Path, conn_id: str) -> str | None:
    """Airflow tells a task that a connection which it cannot decrypt is not defined, and there is no other way to ask.

    So each stored connection leaves a mark, and one that was here before may not give way to a default.
    """
    mark = root / STATE_FOLDER / "airflow-connections" / conn_id
    if found := _find(conn_id):
        if not os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}"):
            # Where the project's folder is read-only, the default warehouse cannot be made either.
            with suppress(OSError):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        return connection_url(found)
    if mark.exists() and not os.environ.get(conn_id.upper()):
        raise MeshmartError(
            f"Airflow had the connection {conn_id}, and now says that it is not defined, as it does when its Fernet "
            f"key has changed. Restore the key or create the connection again. If it is gone for good, delete {mark}."
        )
    return None


def connection_url(connection: Connection) -> str:
    """The URL, or for an `fs` connection the folder, that a connection stands for."""
    kind = (connection.conn_type or "").lower()
    if kind in _SCHEMES:
        return URL.create(
            _SCHEMES[kind],
            username=connection.login or None,
            password=connection.password or None,
            host=_required(connection, "host", connection.host),
            port=connection.port,
            database=_required(connection, "schema (the database's name)", connection.schema),
            query=_extra(connection),
        ).render_as_string(hide_password=False)
    if kind in ("duckdb", "sqlite"):
        # The UI's form keeps the path in the host; a URI such as duckdb:////data/file leaves it in the schema.
        return f"{kind}:///{_required(connection, 'host (the path of the file)', connection.host or connection.schema)}"
    if kind == "fs":
        return _required(connection, "path", _extra(connection).get("path"))
    if kind == "generic":
        return _generic_url(connection)
    raise MeshmartError(
        f"The Airflow connection {connection.conn_id} has the type {kind or 'none'}. "
        "Use mysql, postgres, duckdb, sqlite, fs (a folder of exports) or generic (a URL in the host field)."
    )


def _generic_url(connection: Connection) -> str:
    """The UI only offers the types of installed providers, and MySQL's needs a C compiler."""
    host = _required(connection, "host (a URL without its password)", connection.host)
    try:
        url = make_url(host).update_query_pairs(empty_options(host))
    except (ArgumentError, ValueError):
        raise MeshmartError(
            f"The host of the generic Airflow connection {connection.conn_id} must be a URL, "
            "such as mysql+pymysql://db.example.com/shop."
        ) from None
    fields = {"username": connection.login, "password": connection.password, "database": connection.schema}
    given = {name: value for name, value in fields.items() if value}
    extra = _extra(connection)
    if not (given or connection.port or extra):
        return host
    url = url.set(port=connection.port, **given).update_query_dict(extra)  # type: ignore[arg-type]
    return url.render_as_string(hide_password=False)


def _find(conn_id: str) -> Connection | None:
    try:
        return Connection.get(conn_id)
    except AirflowNotFoundException:
        pass
    # Airflow also says "not defined" when a connection cannot be parsed or its server did not answer.
    # Taking that at its word would send the rows to the default warehouse.
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    if os.environ.get(variable):
        raise MeshmartError(f"{variable} is set, but Airflow cannot read it as a connection URI or as JSON.")
    if supervisor := getattr(task_runner, "SUPERVISOR_COMMS", None):
        _confirm_missing(supervisor, conn_id)
    return None


def _confirm_missing(supervisor: CommsDecoder, conn_id: str) -> None:
    try:
        answer = supervisor.send(GetConnection(conn_id=conn_id))
    except AirflowRuntimeError as error:
        answer = error.error
    if not (isinstance(answer, ErrorResponse) and answer.error == ErrorType.CONNECTION_NOT_FOUND):
        raise UnreachableError(f"Airflow's API server did not hand over the connection {conn_id}.")


def _required(connection: Connection, field: str, value: str | None) -> str:
    if not value:
        raise MeshmartError(f"The Airflow connection {connection.conn_id} has no {field}. Fill it in or delete it.")
    return value


def _extra(connection: Connection) -> dict[str, str]:
    # Connection.extra_dejson would log bad JSON and go on without it, and so without any TLS settings in it.
    try:
        extra = json.loads(connection.extra or "{}")
        options = [*_nested_tls(extra), *extra.items()]
    except (AttributeError, TypeError, ValueError):
        raise MeshmartError(f"The extra of the Airflow connection {connection.conn_id} is no JSON object.") from None
    if len(dict(options)) < len(options):
        raise MeshmartError(f"The extra of the Airflow connection {connection.conn_id} gives a TLS option twice.")
    return {name: str(value) for name, value in options if value is not None}


def _nested_tls(extra: dict[str, Any]) -> list[tuple[str, Any]]:
    """Takes out the MySQL provider's form, `"ssl": {"ca": …}`, which a connection's URI holds as JSON text."""
    nested = extra.get("ssl")
    if isinstance(nested, str) and nested.lstrip().startswith("{"):
        nested = json.loads(nested)
    if not (isinstance(nested, dict) and nested):
        return []
    del extra["ssl"]
    return [(f"ssl_{name}", value) for name, value in nested.items()]


def _mask_password(url: str) -> None:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        return
    in_options = (value for name, values in parsed.normalized_query.items() if _SECRET.search(name) for value in values)
    for password in filter(None, [parsed.password, *in_options]):
        for spelling in {password, quote(password, safe=" +"), quote_plus(password)}:
            mask_secret(spelling)
