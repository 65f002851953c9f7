"""Whether Spark, a folder and a state can serve as the warehouse. Spark is not started, as that would write."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from meshmart.core.errors import MeshmartError
from meshmart.core.findings import Finding
from meshmart.engines import examination
from meshmart.engines.base import Warehouse
from meshmart.engines.examination import SUBJECT, Examination
from meshmart.engines.spark.address import Address
from meshmart.engines.spark.engine import SparkEngine
from meshmart.engines.spark.s3 import spark_defaults

_MORE_JARS = {"spark.jars", "spark.jars.packages", "spark.driver.extraClassPath"}
_MORE_JARS |= {"SPARK_DIST_CLASSPATH", "PYSPARK_SUBMIT_ARGS"}


def examine(engine: SparkEngine) -> Examination:
    state = examination.examine(engine.state)

    @contextmanager
    def reading() -> Iterator[Warehouse]:
        assert state.reading is not None
        with state.reading() as warehouse:
            engine.identity_in(warehouse)
            yield warehouse

    return Examination(
        [*_of_spark(engine.address), *_of_folder(engine), *state.findings], state.place, state.reading and reading
    )


def _of_folder(engine: SparkEngine) -> Iterator[Finding]:
    try:
        engine.files.verify()
    except MeshmartError as error:
        remedy = "Check the folder and, on S3, the spark.hadoop.fs.s3a.… settings."
        yield Finding("failure", SUBJECT, f"{str(error).rstrip('.')}. {remedy}")
    if engine.files.is_on_s3 and not engine.address.is_connect and _lacks_s3_jars(engine.address):
        remedy = "Add spark.jars.packages=org.apache.hadoop:hadoop-aws:VERSION to the URL, with its Hadoop's version."
        yield Finding("failure", SUBJECT, f"This Spark has no jars for S3. {remedy}")


def _lacks_s3_jars(address: Address) -> bool:
    has_more = _MORE_JARS.intersection([*spark_defaults(), *address.settings, *os.environ])
    if has_more or not (package := find_spec("pyspark")):
        return False
    return not any(Path(os.environ.get("SPARK_HOME") or Path(package.origin or "").parent).glob("jars/hadoop-aws*"))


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
