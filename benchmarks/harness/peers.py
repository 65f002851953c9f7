"""The other tools, each installed in an environment of its own."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.harness.measuring import Measurement, measure_command
from benchmarks.harness.workbench import say

PEER_FILES = Path(__file__).resolve().parents[1] / "peers"

_HOME = Path(__file__).resolve().parents[2] / ".bench"
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
_VERSIONS = """
import sys
from importlib.metadata import distributions
found = {one.name.lower().replace("_", "-"): one.version for one in distributions()}
print(", ".join(f"{name} {found[name]}" if name in found else f"without {name}" for name in sys.argv[1:]))
"""


@dataclass(frozen=True)
class Peer:
    name: str
    requirements: tuple[str, ...]
    accelerators: tuple[str, ...] = ()
    """Packages that make the peer faster, but that not every machine can compile."""

    @cached_property
    def programs(self) -> Path:
        """Installs the peer, unless these very requirements are there already."""
        folder, wanted = _HOME / self.name.lower(), "\n".join(self.requirements + self.accelerators)
        record, python = folder / "installed.txt", folder / "bin/python"
        if not (python.exists() and record.exists() and record.read_text() == wanted):
            say(f"Installing {self.name} into {folder}")
            _HOME.mkdir(exist_ok=True)
            (_HOME / ".gitignore").write_text("*\n")
            if uv := shutil.which("uv"):
                create = [uv, "venv", "--quiet", "--clear", "--python", sys.executable]
                install = [uv, "pip", "install", "--compile-bytecode", "--python", str(python)]
            else:
                create = [sys.executable, "-m", "venv", "--clear"]
                install = [str(python), "-m", "pip", "install", "--disable-pip-version-check", "--compile"]
            for command in ([*create, str(folder)], [*install, "--quiet", *self.requirements]):
                subprocess.run(command, check=True, stdout=sys.stderr, env=_environment())
            for package in self.accelerators:
                if subprocess.run([*install, package], capture_output=True, env=_environment()).returncode:
                    say(f"{package} could not be built. To try again with its C headers there, delete {folder}.")
            record.write_text(wanted)
        return python.parent

    def versions(self) -> str:
        names = [
            requirement.partition("==")[0].partition("[")[0] for requirement in self.requirements + self.accelerators
        ]
        command = [str(self.programs / "python"), "-c", _VERSIONS, *names]
        return subprocess.check_output(command, text=True, env=_environment()).strip()

    def measure(self, folder: Path, program: str, *arguments: str | Path) -> Measurement:
        state = {"DLT_DATA_DIR": str(folder / ".dlt"), "SQLMESH_HOME": str(folder / ".sqlmesh")}
        return measure_command([self.programs / program, *arguments], folder, _environment() | state)


def _environment() -> dict[str, str]:
    """Without PYTHONPATH, through which a peer could import meshmart's libraries in place of its own."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | _NO_TELEMETRY


DLT = Peer(
    "dlt",
    (
        "dlt[duckdb,parquet,sql-database,sqlalchemy]==1.31.0",
        "connectorx==0.4.6",
        "duckdb==2.0.1",
        "pyarrow==27.0.0",
        "pymysql==1.2.4",
    ),
    accelerators=("mysqlclient==2.3.1",),
)
# dbt-core 1.12 cannot be installed from a package index alone: its build downloads a parser from elsewhere.
DBT = Peer("dbt", ("dbt-core==1.11.17", "dbt-duckdb==1.12.0", "duckdb==2.0.1"))
SQLMESH = Peer("SQLMesh", ("sqlmesh==0.236.4", "duckdb==1.5.6"))
