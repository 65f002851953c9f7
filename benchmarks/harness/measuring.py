"""The time and the peak memory of a whole process."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.projects import Project

_MEASURED = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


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
