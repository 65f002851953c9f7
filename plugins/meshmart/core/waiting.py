"""Says in the log what a long wait is for."""

import logging
import os
import re
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

log = logging.getLogger(__name__)

REMINDER_SECONDS = 60


class Wait:
    """Begins when it is made."""

    def __init__(self) -> None:
        self._began = self._next_report = time.monotonic()

    def report(self, awaited: Callable[[], str]) -> None:
        """The first call is heard, and then one in REMINDER_SECONDS."""
        if (moment := time.monotonic()) >= self._next_report:
            self._next_report = moment + REMINDER_SECONDS
            log.warning("Waiting for %s (%d s so far).", awaited(), moment - self._began)


def this_process() -> str:
    """Without a command's arguments, which may be a person's id or a query's values."""
    if task := os.environ.get("AIRFLOW_CTX_TASK_ID"):
        work = f"the task {os.environ.get('AIRFLOW_CTX_DAG_ID')}.{task}"
    else:
        program = Path(sys.argv[0] if sys.argv else "python")
        work = program.parent.name if program.stem == "__main__" else program.name
        work += "".join(f" {word}" for word in sys.argv[1:2] if re.fullmatch("[a-z-]+", word))
    return f"{work}, process {os.getpid()} on {socket.gethostname()}"
