"""Examines a warehouse without changing or creating it. Each engine has its own things to look at."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module

from meshmart.core.findings import Finding
from meshmart.engines.base import Engine, Warehouse

SUBJECT = "warehouse"


@dataclass(frozen=True)
class Examination:
    findings: list[Finding]
    place: str | None = None
    """Equal to a source's if the two are one database."""
    reading: Callable[[], AbstractContextManager[Warehouse]] | None = None
    """Opens the warehouse and leaves no trace. None where there is nothing to read, or no right to."""


def examine(engine: Engine) -> Examination:
    """Each engine's package has a module `findings`, which a load need not import."""
    package = type(engine).__module__.rpartition(".")[0]
    examination: Examination = import_module(f"{package}.findings").examine(engine)
    return examination
