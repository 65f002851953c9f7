"""Airflow's services on loopback, for `meshmart up`. Importing this does not import Airflow."""

import http.client
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from meshmart.core.errors import MeshmartError
from meshmart.local.home import USER, AirflowHome
from meshmart.local.processes import Child, children

_HOST = "127.0.0.1"
_USUAL_PORT = 8080
_START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    url: str
    password: str
    services: list[Child]

    def unpause(self, dag_id: str) -> None:
        """Waits until the DAG has been parsed."""
        import httpx

        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(base_url=self.url, trust_env=False, timeout=60) as client:
            login = client.post("/auth/token", json={"username": USER, "password": self.password})
            client.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
            while not client.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": False}).is_success:
                if time.monotonic() > deadline:
                    raise MeshmartError(f"Airflow has no DAG {dag_id}. See {self.services[0].log.parent}/*.log.")
                time.sleep(1)

    def watch(self) -> None:
        """Waits until a service ends, and raises."""
        while True:
            _check_alive(self.services)
            time.sleep(1)


@contextmanager
def serving(home: AirflowHome, port: int | None, paused: bool) -> Iterator[Server]:
    with home.claimed():
        port = _choose_port(port)
        url = f"http://{_HOST}:{port}"
        password = home.password()
        home.write_local_settings()
        environment = {
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": str(paused),
            **home.environment(os.environ),
            "AIRFLOW__API__HOST": _HOST,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        }
        # Tasks reach the API server directly, whatever proxy the shell has.
        environment["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), _HOST]))
        with children(home, environment) as group:
            group.start("setup", "meshmart.local.metadata").finish()
            # No task defers, so there is no triggerer.
            services = [
                group.start("api-server", "airflow", "api-server"),
                group.start("dag-processor", "meshmart.local.dag_processor"),
            ]
            _wait_until_healthy(port, "metadatabase", services)
            services.append(group.start("scheduler", "meshmart.airflow.scheduler"))
            _wait_until_healthy(port, "scheduler", services)
            yield Server(url, password, services)


def _choose_port(wanted: int | None) -> int:
    for port in (_USUAL_PORT, 0) if wanted is None else (wanted,):
        try:
            with socket.create_server((_HOST, port)) as probe:
                return probe.getsockname()[1]
        except OSError as error:
            reason = os.strerror(error.errno or 0)
    raise MeshmartError(f"Cannot listen on port {port}: {reason}. Choose another with --port, or 0 for any free one.")


def _wait_until_healthy(port: int, component: str, services: list[Child]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not _is_healthy(port, component):
        _check_alive(services)
        if time.monotonic() > deadline:
            raise MeshmartError(f"Airflow did not start in {_START_SECONDS} s. See {services[0].log.parent}/*.log.")
        time.sleep(0.3)


def _is_healthy(port: int, component: str) -> bool:
    try:
        with closing(http.client.HTTPConnection(_HOST, port, timeout=10)) as connection:
            connection.request("GET", "/api/v2/monitor/health")
            return json.load(connection.getresponse())[component]["status"] == "healthy"
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return False


def _check_alive(services: list[Child]) -> None:
    for service in services:
        if service.process.poll() is not None:
            raise service.failure()
