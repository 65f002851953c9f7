"""Airflow's services as plain processes, started by the commands that an administrator would use."""

import os
import subprocess
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.ports import wait_until_up

INHERITED = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "MESHMART", "AWS"))}


def on_loopback(port):
    """Settings that keep a test's Airflow on this machine, and spare the processor."""
    return {
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
        "AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS": "60",
        "no_proxy": "127.0.0.1",
    }


class Services:
    def __init__(self, logs):
        self.logs, self.processes = logs, {}

    def start(self, name, command, environment, folder):
        with (self.logs / f"{name}.log").open("w") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
            self.processes[name] = subprocess.Popen(command, env=environment, cwd=folder, **options)
        return self.processes[name]

    def run(self, name, command, environment, folder):
        """To its end. Returns what it printed."""
        status = self.start(name, command, environment, folder).wait(600)
        printed = (self.logs / f"{name}.log").read_text()
        assert status == 0, printed[-5000:]
        return printed

    def wait_until_healthy(self, name, url, component):
        def ask():
            health = httpx.get(f"{url}/api/v2/monitor/health", trust_env=False, timeout=60).json()
            assert health[component]["status"] == "healthy"

        wait_until_up(self.processes[name], self.logs / f"{name}.log", ask, (httpx.HTTPError, AssertionError))

    def stop(self):
        for process in reversed(self.processes.values()):
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            process.kill()
            process.wait()
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


@contextmanager
def services(logs):
    group = Services(logs)
    try:
        yield group
    finally:
        group.stop()
