"""What the benchmarks share: a server, whole-process measurements, and the name of the machine."""

import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# The benchmarks set projects and servers up the way the tests do.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support import crashes, shops, spark_servers
from tests.support.mariadb_server import BINLOG, Server, execute, own_server
from tests.support.projects import METRO_DATA, Project, query

__all__ = [
    "BINLOG",
    "METRO_DATA",
    "Measurement",
    "Project",
    "Server",
    "crashes",
    "execute",
    "machine",
    "measure",
    "measure_command",
    "own_server",
    "query",
    "server",
    "shops",
    "spark_servers",
]

_MEASURED = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def server(*options: str):
    """Durable commits, as in production, and a buffer pool that a server with this much data would have."""
    return own_server("--innodb-buffer-pool-size=2G", "--innodb-log-file-size=1G", *options)


def machine() -> str:
    return f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mib: float


def measure_command(command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]) -> Measurement:
    """A small process starts the command, because a child's peak memory begins at its parent's size."""
    starter = [sys.executable, "-c", _MEASURED, *command]
    result = subprocess.run(starter, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr or f"{command[0]} ended with status {result.returncode}")
    seconds, peak_kib = result.stdout.split()
    return Measurement(float(seconds), int(peak_kib) / 1024)


def measure(project: Project, *arguments: str) -> Measurement:
    command = [sys.executable, *(arguments or ("-m", "meshmart", "run"))]
    return measure_command(command, project.root, project.environment)
