"""Whether Spark, a folder and a state can serve as the warehouse. Spark is not started, as that would write."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import urlsplit

from meshmart.core.findings import Finding
from meshmart.engines import examination
from meshmart.engines.base import Warehouse
from meshmart.engines.examination import SUBJECT, Examination
from meshmart.engines.spark.address import Address
from meshmart.engines.spark.engine import SparkEngine


def examine(engine: SparkEngine) -> Examination:
    state = examination.examine(engine.state)

    @contextmanager
    def reading() -> Iterator[Warehouse]:
        assert state.reading is not None
        with state.reading() as warehouse:
            engine.identity_in(warehouse)
            yield warehouse

    return Examination([*_of_spark(engine.address), *state.findings], state.place, state.reading and reading)


def _of_spark(address: Address) -> Iterator[Finding]:
    if not find_spec("pyspark"):
        yield Finding("failure", SUBJECT, "PySpark is not installed. Install meshmart's extra `spark`.")
    if not (address.is_connect or os.environ.get("JAVA_HOME") or shutil.which("java")):
        yield Finding("failure", SUBJECT, "Java was not found. Install Java 17 or later, or set JAVA_HOME.")
    if address.target.startswith(("spark://", "sc://")) and "," not in address.target:
        server = urlsplit(address.target)
        try:
            port = server.port or (15002 if address.is_connect else 7077)
            socket.create_connection((server.hostname, port), timeout=10).close()
        except (OSError, ValueError) as error:
            yield Finding("failure", SUBJECT, f"Spark at {server.netloc} does not answer: {error}. Check the URL.")
    yield Finding("warning", SUBJECT, "The executors and the metastore are not examined. Try them: meshmart run")
