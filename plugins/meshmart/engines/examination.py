"""Examines a warehouse without changing or creating it. Each engine has its own things to look at."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module

from meshmart.engines.base import Engine, Warehouse
from meshmart.findings import Finding

SUBJECT = "warehouse"
_MODULES = {"duckdb": "duckdb_findings", "mysql+pymysql": "mysql_findings"}


@dataclass(frozen=True)
class Examination:
    findings: list[Finding]
    place: str | None = None
    """Equal to a source's if the two are one database."""
    reading: Callable[[], AbstractContextManager[Warehouse]] | None = None
    """Opens the warehouse and leaves no trace. None where there is nothing to read, or no right to."""


def examine(engine: Engine) -> Examination:
    scheme = engine.url.partition("://")[0]
    if scheme not in _MODULES:
        untold = f"A {scheme} warehouse cannot be examined without writing. Try it with: meshmart run"
        return Examination([Finding("warning", SUBJECT, untold)])
    examination: Examination = import_module(f"meshmart.engines.{_MODULES[scheme]}").examine(engine)
    return examination
