"""Child processes that end with the command that started them. Importing this does not import Airflow."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from meshmart.core.errors import MeshmartError
from meshmart.local.home import AirflowHome

_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen
    log: Path

    def failure(self) -> MeshmartError:
        return MeshmartError(f"Airflow's {self.name} ended with status {self.process.returncode}. See {self.log}.")

    def finish(self) -> None:
        if self.process.wait():
            raise self.failure()


class Children:
    def __init__(self, home: AirflowHome, environment: Mapping[str, str]) -> None:
        self._home = home
        self._environment = environment
        self._started: list[Child] = []

    def start(self, name: str, module: str, *arguments: str, pass_fds: Sequence[int] = ()) -> Child:
        log = self._home.log(name)
        with log.open("w") as output:
            process = subprocess.Popen(
                # -P keeps a project's own files from shadowing a library.
                [sys.executable, "-P", "-m", module, *arguments],
                cwd=self._home.project_root,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=pass_fds,
                # Ctrl-C then reaches only the command, which stops its children in order.
                start_new_session=True,
            )
        self._started.append(Child(name, process, log))
        return self._started[-1]

    def stop(self) -> None:
        """Last started, first stopped: tasks that are ending still need the API server to say so."""
        for child in reversed(self._started):
            if child.process.poll() is None:
                _end_tree(child.process)
            elif child.process.returncode:
                # Workers outlive a scheduler that crashed.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.process.pid, signal.SIGKILL)


@contextmanager
def children(home: AirflowHome, environment: Mapping[str, str]) -> Iterator[Children]:
    """SIGTERM and a closed terminal interrupt the block as Ctrl-C does. Nothing interrupts the clean-up."""
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in stop_signals}
    group = Children(home, environment)
    try:
        yield group
    finally:
        for number in stop_signals:
            signal.signal(number, signal.SIG_IGN)
        group.stop()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _end_tree(process: subprocess.Popen) -> None:
    # Tasks run in process groups of their own, so they are listed while their parent still lives.
    descendants = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
