"""What a Spark warehouse's URL says."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, quote

from meshmart.connections.urls import safe_name
from meshmart.core.errors import MeshmartError

_URL = re.compile(r"(?P<scheme>spark|sc)://(?P<host>[^/?@]+)(/(?P<database>\w*))?(\?(?P<options>.*))?", re.ASCII)
_CONNECT_OPTIONS = ("token", "use_ssl", "user_id")
TASK_ROWS = 250_000
"""Spark is given one task for so many rows."""


@dataclass(frozen=True, repr=False)
class Address:
    is_connect: bool
    target: str
    """A master's URL, or a Spark Connect server's."""
    database: str
    folder: str
    """Of the tables' files, as a URI that means the same to this machine and to every executor."""
    home: Path
    """The stem of the embedded state's and metastore's names."""
    settings: dict[str, str]
    local_rows: int
    """The loader computes a query itself if its tables have no more rows than this, together."""

    @classmethod
    def parse(cls, url: str, home: Path) -> "Address":
        if not (parts := _URL.fullmatch(url)):
            raise MeshmartError(
                f"{safe_name(url)} is not a Spark URL. The forms are spark://master:7077/database, "
                "spark://local/database and sc://server:15002/database, with options after a ?."
            )
        is_connect, database = parts["scheme"] == "sc", (parts["database"] or "meshmart").lower()
        options = dict(parse_qsl(parts["options"] or "", keep_blank_values=True))
        settings = {name: options.pop(name) for name in list(options) if name.startswith("spark.")}
        folder = options.pop("folder", "").removeprefix("file://").rstrip("/")
        if not re.fullmatch(r"[0-9]{1,12}", local_rows := options.pop("local_rows", str(TASK_ROWS))):
            raise MeshmartError(f"In {safe_name(url)}, local_rows must be a number of rows, such as 0 or 100000.")
        known = _CONNECT_OPTIONS if is_connect else ()
        for name in options.keys() - {*known}:
            choices = ", ".join(["folder", "local_rows", *known])
            raise MeshmartError(f"{safe_name(url)} has no option {name}. Give {choices}, or a spark.… setting.")
        stem = home / "spark" / database
        if "://" not in folder:
            stem = (home.parent / folder if folder else stem).resolve()
            folder = f"file://{stem}"
        if sign := re.search(r"[*?\[\]{}\\%]", folder):
            raise MeshmartError(f"Spark cannot keep tables in {folder}, because of the {sign[0]}. Give another folder.")
        if is_connect:
            target = f"sc://{parts['host']}/" + "".join(f";{name}={quote(value)}" for name, value in options.items())
        else:
            target = "local[*]" if parts["host"] == "local" else f"spark://{parts['host']}"
        target = settings.pop("spark.master", target)
        return cls(is_connect, target, database, folder, stem, settings, int(local_rows))

    @property
    def embedded_state(self) -> str:
        return f"duckdb:///{self.home}.state.duckdb"
