"""docker-compose.yaml without Docker: each service's own command and environment, as plain processes.

Only host names, ports and paths are changed.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.support import postgresql_server as postgresql
from tests.support.airflow_api import DAILY, Airflow, wait_for
from tests.support.mariadb_server import QUICK, execute, own_server, program
from tests.support.ports import free_port
from tests.support.projects import REPOSITORY
from tests.support.services import INHERITED, on_loopback, services

REPORTS = "/dags/olap_reports"


def interpolated(text, variables):
    """As Compose reads `$$`, `${NAME:?message}` and `${NAME:-default}`."""

    def value(match):
        if match[0] == "$$":
            return "$"
        return variables[match[1]] if match[2] == "?" else variables.get(match[1], match[3])

    return re.sub(r"\$\$|\$\{(\w+):([?-])([^}]*)\}", value, text)


class Compose:
    def __init__(self, folder, group):
        self.folder, self.group, self.port = folder, group, free_port()
        shutil.copytree(REPOSITORY / "docker", folder / "docker")
        subprocess.run([folder / "docker/write-env.sh"], check=True, capture_output=True)
        self.secrets = dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())
        text = interpolated((REPOSITORY / "docker-compose.yaml").read_text(), self.secrets)
        self.services = yaml.safe_load(text)["services"]
        self.places = {"/opt/": f"{folder}/opt/"}
        self.places |= {f"{host}:8080": f"127.0.0.1:{self.port}" for host in ("api-server", "127.0.0.1")}
        self._build_image()

    def _build_image(self):
        dockerfile = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", " ")
        self.image = dict(
            pair.split("=") for line in re.findall("^ENV (.*)", dockerfile, re.M) for pair in line.split()
        )
        self.workdir = self.here(re.search("^WORKDIR (.*)", dockerfile, re.M)[1])
        (self.folder / "bin").mkdir()
        for source, name in re.findall(r"^COPY --chmod=755 (\S+) /usr/local/bin/(\S+)", dockerfile, re.M):
            Path(shutil.copy(REPOSITORY / source, self.folder / "bin" / name)).chmod(0o755)
        for source, target, *_ in (volume.split(":") for volume in self.services["scheduler"]["volumes"]):
            if source.startswith("./"):
                shutil.copytree(REPOSITORY / source, self.here(target))
            else:
                Path(self.here(target)).mkdir(parents=True)

    def here(self, text):
        return re.sub("|".join(map(re.escape, self.places)), lambda match: self.places[match[0]], text)

    def _process(self, service, command):
        declared = self.image | self.services[service]["environment"]
        path = os.pathsep.join([str(self.folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = INHERITED | {name: self.here(value) for name, value in declared.items()} | {"PATH": path}
        command = [self.here(word) for word in command or self.services[service]["command"]]
        return command, environment | on_loopback(self.port), self.workdir

    def start(self, service):
        return self.group.start(service, *self._process(service, None))

    def run(self, service, *command):
        return self.group.run(f"{service}-run", *self._process(service, command))

    def check_health(self, service):
        kind, *command = self.services[service]["healthcheck"]["test"]
        self.run(service, *(command if kind == "CMD" else ["sh", "-c", *command]))

    def start_databases(self, stack):
        login = self.services["postgres"]["environment"]
        options = {"user": login["POSTGRES_USER"], "password": login["POSTGRES_PASSWORD"]}
        metadata = stack.enter_context(postgresql.postgresql_server(**options))
        self.metadata = metadata.new_database(login["POSTGRES_USER"])
        self.mysql = stack.enter_context(own_server(*self.services["mysql"]["command"], *QUICK))
        port = self.mysql.url.rpartition(":")[2]
        self.places |= {"postgres:5432": f"127.0.0.1:{metadata.port}", "mysql:3306": f"127.0.0.1:{port}"}
        # The image sets root's password, and its client finds its server unasked.
        password = self.services["mysql"]["environment"]["MYSQL_ROOT_PASSWORD"]
        execute(self.mysql.url, f"ALTER USER root@localhost IDENTIFIED BY '{password}'")
        found = f"MYSQL_UNIX_PORT={self.mysql.folder / 'socket'} MYSQL_TCP_PORT={port}"
        client = self.folder / "bin/mysql"
        client.write_text(f'#!/bin/sh\n{found} exec {program("mariadb")} --no-defaults "$@"\n')
        client.chmod(0o755)
        (script,) = (one.split(":")[0] for one in self.services["mysql"]["volumes"] if "initdb.d" in one)
        self.run("mysql", "bash", str(REPOSITORY / script))


@pytest.fixture
def compose(tmp_path, mariadbd, initdb):
    with ExitStack() as databases, services(tmp_path) as group:
        compose = Compose(tmp_path, group)
        compose.start_databases(databases)
        yield compose


def test_the_trial_goes_from_the_sample_shop_to_the_reports(compose):
    url = f"http://127.0.0.1:{compose.port}"
    compose.check_health("mysql")
    compose.run("init")
    processes = [compose.start(service) for service in ("api-server", "dag-processor")]
    compose.run("sample-shop")
    compose.group.wait_until_healthy("api-server", url, "metadatabase")
    compose.check_health("api-server")
    processes.append(compose.start("scheduler"))
    compose.group.wait_until_healthy("scheduler", url, "scheduler")
    airflow = Airflow(Path(compose.workdir), processes[-1], url, "admin", compose.secrets["AIRFLOW_ADMIN_PASSWORD"])
    wait_for("the DAGs", lambda: all(airflow.get(f"/api/v2{dag}").is_success for dag in (DAILY, REPORTS)))

    airflow.call("PATCH", DAILY, is_paused=False)

    assert [run["state"] for run in airflow.finished(1).values()] == ["success"]
    ((run_id, reports),) = airflow.finished(1, REPORTS).items()
    assert reports["state"] == "success"
    matched = "shop.transactions JOIN warehouse.dw_fact_sales USING (transaction_id, quantity)"
    faulty = "warehouse.meta_quarantine WHERE table_name = 'dw_fact_sales'"
    ((facts, quarantined),) = execute(
        compose.mysql.url, f"SELECT (SELECT COUNT(*) FROM {matched}), (SELECT COUNT(*) FROM {faulty})"
    )
    assert (facts + quarantined, facts > 99_000) == (100_000, True)
    edition = Path(airflow.result(run_id, "write_reports", REPORTS)).name
    assert len(airflow.get(f"/meshmart/files/{edition}/top_stores.csv").raise_for_status().text.splitlines()) > 1
    assert ("success",) in postgresql.execute(compose.metadata, "SELECT state FROM dag_run")
    assert "dw_fact_sales" in compose.run("scheduler", "meshmart", "status")
    for service in ("dag-processor", "scheduler"):
        compose.check_health(service)
    assert [process.poll() for process in processes] == [None] * 3
