"""Spark servers of our own, on free loopback ports: a Spark Connect server, and a master with two workers."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

from meshmart.engines.spark.cluster import QUICK_COMPILER

QUICK_JAVA = f"{QUICK_COMPILER} -XX:+UseSerialGC"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _java(folder, name, *arguments, **variables):
    home = Path(find_spec("pyspark").origin).parent
    own = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    log = folder / f"{name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [home / "bin/spark-class", *arguments],
            cwd=folder,
            env=os.environ | own | variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield SimpleNamespace(process=process, log=log)
    finally:
        kill(process)


def kill(process):
    """With the executors and Python workers that it started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _wait_for(server, words):
    deadline = time.monotonic() + 180
    while words not in server.log.read_text():
        if server.process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(server.log.read_text()[-3000:])
        time.sleep(0.2)


def new_warehouse_on(server_url, folder, local_rows=None):
    name = f"w{uuid.uuid4().hex[:12]}"
    return f"{server_url}/{name}?folder={folder / name}" + ("" if local_rows is None else f"&local_rows={local_rows}")


@contextmanager
def connect_server():
    """Gives its URL. It has an embedded Hive metastore."""
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.extraJavaOptions": QUICK_JAVA,
        "spark.driver.memory": "2g",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.codegen.wholeStage": "false",
        "spark.ui.enabled": "false",
    }
    options = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    submit = ("org.apache.spark.deploy.SparkSubmit", "--master", "local[2]", *options)
    server_class = ("--class", "org.apache.spark.sql.connect.service.SparkConnectServer")
    with (
        tempfile.TemporaryDirectory(prefix="spark-") as folder,
        _java(Path(folder), "connect", *submit, *server_class) as server,
    ):
        _wait_for(server, "Spark Connect server started")
        yield f"sc://127.0.0.1:{port}"


@contextmanager
def cluster(memory="1g"):
    """A master, whose `url` it gives, and two workers with one core each."""
    url = f"spark://127.0.0.1:{free_port()}"
    daemon = {
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JAVA} -Dspark.master.rest.enabled=false",
        "SPARK_SCALA_VERSION": "2.13",
    }
    with tempfile.TemporaryDirectory(prefix="spark-") as name, ExitStack() as running:

        def start(role, number, *arguments):
            local = ("--host", "127.0.0.1", "--webui-port", str(free_port()))
            program = f"org.apache.spark.deploy.{role}.{role.capitalize()}"
            return running.enter_context(_java(Path(name), f"{role}{number}", program, *local, *arguments, **daemon))

        _wait_for(start("master", 0, "--port", url.rpartition(":")[2]), "I have been elected leader")
        size = ("--cores", "1", "--memory", memory)
        workers = [start("worker", n, *size, "--work-dir", f"{name}/work{n}", url) for n in range(2)]
        for worker in workers:
            _wait_for(worker, "Successfully registered with master")

        def busiest_worker():
            """The one whose executor has begun a task last."""

            def last_task(number):
                logs = Path(name, f"work{number}").glob("*/*/stderr")
                return max(
                    (int(n) for log in logs for n in re.findall(r"assigned task (\d+)", log.read_text())), default=-1
                )

            return workers[max(range(len(workers)), key=last_task)].process

        yield SimpleNamespace(url=url, workers=[worker.process for worker in workers], busiest_worker=busiest_worker)
