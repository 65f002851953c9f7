"""A project's private Airflow installation: its folder, settings and login. Importing this does not import Airflow."""

import base64
import json
import os
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from meshmart.connections.locations import OWN_AIRFLOW
from meshmart.core.errors import MeshmartError

USER = "admin"


@dataclass(frozen=True)
class AirflowHome:
    project_root: Path

    @property
    def folder(self) -> Path:
        return self.project_root / OWN_AIRFLOW

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Two schedulers must not share one SQLite file."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            claim = FileLock(self.folder / "running.lock").acquire(blocking=False)
        except Timeout:
            raise MeshmartError(f"Airflow is already running for {self.project_root}. Stop it first.") from None
        with claim:
            yield

    def password(self) -> str:
        return _kept(self._passwords, {USER: secrets.token_hex(10)})[USER]

    def write_local_settings(self) -> None:
        file = self.folder / "config" / "airflow_local_settings.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text("# Written at each start.\nimport meshmart.airflow.sqlite_savepoints\n")

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Tuning gives way to the user's AIRFLOW__ variables. What keeps this Airflow private does not."""
        tuning = {
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            # The default asks DNS for a full name, which can stall each task on a laptop.
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
            # A worker that misses its task's exit sleeps until the next heartbeat, as nearly half do. Five times the
            # heartbeats may fail five times as often, so that a task survives the same outage.
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
            "AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS": "15",
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        }
        # Left to themselves, services that start together each invent their own keys.
        keys = {
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
            "AIRFLOW__CORE__FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        }
        fixed = {
            **_kept(self.folder / "keys.json", keys),
            "AIRFLOW_HOME": str(self.folder),
            "AIRFLOW_CONFIG": str(self.folder / "airflow.cfg"),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.folder / 'airflow.db'}?timeout=30",
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.project_root / "dags"),
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(self.project_root / "plugins"),
            "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(self.folder / "logs"),
            "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": str(self.folder / "logs" / "dag_processor"),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__AUTH_MANAGER": (
                "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager"
            ),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._passwords),
            "AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK": "False",  # It would listen on every interface.
            "AIRFLOW__METRICS__STATSD_ON": "False",
            "AIRFLOW__METRICS__OTEL_ON": "False",
            "AIRFLOW__TRACES__OTEL_ON": "False",
            "GX_ANALYTICS_ENABLED": "false",
            "MESHMART_PROJECT": str(self.project_root),
            # Airflow starts some helpers by name, and the virtual environment need not be activated.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), inherited.get("PATH", os.defpath)]),
        }
        return {**tuning, **inherited, **fixed}

    @property
    def _passwords(self) -> Path:
        return self.folder / "passwords.json"


def _kept(file: Path, fresh: dict[str, str]) -> dict[str, str]:
    """The secrets in the file, which are the fresh ones at the first start."""
    file.touch(mode=0o600)
    if not file.stat().st_size:
        file.write_text(json.dumps(fresh))
    return json.loads(file.read_text())
