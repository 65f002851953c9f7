"""`meshmart up`, driven through Airflow's REST API as the UI drives it."""

import os
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from meshmart.project.graph import Project

MESHMART = Path(sys.executable).with_name("meshmart")
DAILY = "/dags/warehouse_daily"
QUICK = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600"}
"""No test edits a DAG file while Airflow runs, so each is parsed once."""


def wait_for(what, answer, seconds=360):
    deadline = time.monotonic() + seconds
    while not (found := answer()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(1)
    return found


class Airflow:
    def __init__(self, root, process, url, login, password):
        self.root, self.process, self.url = root, process, url
        credentials = {"username": login, "password": password}
        token = httpx.post(f"{url}/auth/token", json=credentials, timeout=60, trust_env=False).json()["access_token"]
        # Plain HTTP has no use for the certificates that each request would otherwise load.
        self._options = {"timeout": 60, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
        self._options["headers"] = {"Authorization": f"Bearer {token}"}

    def get(self, path):
        return httpx.get(self.url + path, **self._options)

    def call(self, method, path, **body):
        response = httpx.request(method, f"{self.url}/api/v2{path}", json=body or None, **self._options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def connect(self, conn_id, **fields):
        entity = {"connection_id": conn_id, **fields}
        self.call(
            "PATCH",
            "/connections",
            actions=[{"action": "create", "entities": [entity], "action_on_existence": "overwrite"}],
        )

    def trigger(self, dag=DAILY, logical_date=None, **form):
        return self.call("POST", f"{dag}/dagRuns", logical_date=logical_date, conf=form)["dag_run_id"]

    def backfill(self, first, last):
        """All days at once, the last one first."""
        days, clock = (last - first).days + 1, Project.load(self.root).clock
        dates = {"from_date": f"{clock.start_of(first)}Z", "to_date": f"{clock.start_of(last)}Z"}
        wait_for("Airflow to close the last backfill", self._backfills_are_closed)
        self.call("POST", "/backfills", dag_id="warehouse_daily", max_active_runs=days, run_backwards=True, **dates)

    def _backfills_are_closed(self):
        return all(one["completed_at"] for one in self.call("GET", "/backfills?dag_id=warehouse_daily")["backfills"])

    def clear(self, run_id, only_failed):
        self.call("POST", f"{DAILY}/dagRuns/{run_id}/clear", dry_run=False, only_failed=only_failed)

    def runs(self, dag=DAILY):
        return {run["dag_run_id"]: run for run in self.call("GET", f"{dag}/dagRuns")["dag_runs"]}

    def finished(self, count, dag=DAILY):
        """The DAG's runs, once there are that many and all have ended."""

        def ended():
            runs = self.runs(dag)
            return (
                len(runs) >= count
                and all(run["end_date"] and run["state"] in ("success", "failed") for run in runs.values())
                and runs
            )

        return wait_for(f"{count} runs of {dag} to end", ended)

    def tasks(self, run_id, dag=DAILY):
        instances = self.call("GET", f"{dag}/dagRuns/{run_id}/taskInstances")["task_instances"]
        return {task["task_id"]: task for task in instances}

    def result(self, run_id, task, dag=DAILY):
        return self.call("GET", f"{dag}/dagRuns/{run_id}/taskInstances/{task}/xcomEntries/return_value")["value"]

    def log(self, run_id, task, dag=DAILY):
        return str(self.call("GET", f"{dag}/dagRuns/{run_id}/taskInstances/{task}/logs/1")["content"])

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@contextmanager
def meshmart_up(root):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MESHMART", "AIRFLOW"))}
    command = [MESHMART, "up", "--port", "0"]
    with subprocess.Popen(command, cwd=root, env=environment | QUICK, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = [process.stdout.readline().partition(": ")[2].strip() for _ in ("URL", "Login", "Password")]
            assert all(printed), "meshmart up did not start"
            yield Airflow(root, process, *printed)
        finally:
            process.terminate()
