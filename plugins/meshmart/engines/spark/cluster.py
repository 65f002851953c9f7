"""The Spark session: started when it is first needed, and given up so that another process can have the cluster."""

import logging
import os
import re
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from meshmart.core import errors
from meshmart.core.errors import MeshmartError, UnreachableError, database_text
from meshmart.engines.spark.address import Address
from meshmart.engines.stage import CHUNK_ROWS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_MEANING = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    # Otherwise a ${…} in a user's text would be replaced.
    "spark.sql.variable.substitute": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96TimestampConversion": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
"""Results depend on these, so a URL cannot change them."""
_FOR_HIVE = {"spark.sql.parquet.outputTimestampType": "INT96", "spark.sql.parquet.writeLegacyFormat": "true"}
"""The forms of timestamps and decimals that every Hive reads. The stage's files keep those that Arrow reads."""
_TUNING = {
    "spark.sql.adaptive.coalescePartitions.parallelismFirst": "false",
    "spark.sql.execution.arrow.maxRecordsPerBatch": str(CHUNK_ROWS),
    "spark.sql.files.openCostInBytes": str(256 << 10),
    "spark.sql.sources.ignoreDataLocality": "true",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "5000",
}
QUICK_COMPILER = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"
"""For runs too short for the optimising compiler. With that off, the code cache would default to a cramped 48 MB."""
_NO_MODULE = r"ModuleNotFoundError: No module named '[\w.]+'$"
_PASSING = (
    r"ExecutorLostFailure|FetchFailed|SparkContext.*(shut down|stopped)|Master removed|UNAVAILABLE|RETRIES_EXCEEDED"
)


@contextmanager
def failures_of_spark(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        if library not in ("pyspark", "py4j", "grpc"):
            raise
        text = str(error)
        if ours := re.findall(rf"^\s*{re.escape(errors.__name__)}\.(\w+): (.*)", text, re.MULTILINE):
            raise getattr(errors, ours[-1][0])(ours[-1][1]) from None
        is_passing = bool(re.search(_PASSING, text)) or type(error).__name__ in ("Py4JError", "Py4JNetworkError")
        kind = UnreachableError if is_passing else MeshmartError
        cause = _cause(text, library)
        is_down = is_passing and "Connection refused" in cause
        is_about_no_row = is_down or type(error).__name__ == "AnalysisException" or re.search(_NO_MODULE, cause)
        answer = cause if is_about_no_row else database_text(cause, type(error).__name__)
        raise kind.answer(f"warehouse {name}", answer) from None


def _cause(text: str, library: str) -> str:
    """It ends a Python worker's traceback, is among gRPC's details, or follows Py4J's own first line."""
    text = text.partition("JVM stacktrace")[0]
    if "Traceback (most recent call last)" in text and (raised := re.findall(r"^\s*([\w.]+Error: .*)", text, re.M)):
        return f"on an executor, {raised[-1]}"
    if details := re.search(r'^\s*details = "(.*)"', text, re.M):
        return details[1]
    lines = [line for line in map(str.strip, text.splitlines()) if line] or [library]
    return lines[library == "py4j" and len(lines) > 1]


class Cluster:
    def __init__(self, address: Address, turn: Callable[[], AbstractContextManager[None]]) -> None:
        """A driver holds its `turn`, since an application takes all of a cluster, and an embedded metastore too."""
        self.address, self._turn = address, turn
        self._held = ExitStack()
        self._session: SparkSession | None = None
        self._settings: dict[str, str] = {}

    @property
    def spark(self) -> "SparkSession":
        if self._session is None:
            try:
                import pyspark  # noqa: F401
            except ImportError:
                raise MeshmartError("A Spark warehouse needs PySpark: pip install '/path/to/meshmart[spark]'") from None
            warnings.filterwarnings("ignore", r"PySpark does not yet fully support pandas|\[RETRIES_EXCEEDED")
            # They would print a failed query, with the values that it quotes, beside our own message.
            for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
                logging.getLogger(logger).disabled = True
            logging.getLogger("py4j").setLevel(logging.CRITICAL)
            with ExitStack() as held:
                self._session = self._connect(held) if self.address.is_connect else self._drive(held)
                self._held = held.pop_all()
            given = self.address.settings if self.address.is_connect else {}
            self._settings = {}
            self.set({name: value for name, value in _TUNING.items() if name not in self.address.settings})
            self.set(given | _MEANING)
        return self._session

    @property
    def is_running(self) -> bool:
        return self._session is not None

    def api(self, module: str) -> Any:
        """Of pyspark.sql. Left to itself, PySpark goes by a variable of the process, and not by the session."""
        return import_module(f"pyspark.sql{'.connect' * self.address.is_connect}.{module}")

    def set(self, settings: dict[str, str]) -> None:
        spark = self.spark
        for name, value in settings.items() - self._settings.items():
            spark.conf.set(name, value)
        self._settings |= settings

    @contextmanager
    def writing_for_hive(self) -> Iterator[None]:
        self.set(_FOR_HIVE)
        try:
            yield
        finally:
            self.set({name: _MEANING[name] for name in _FOR_HIVE})

    def release(self) -> None:
        self._session = None
        self._held.close()

    def _connect(self, held: ExitStack) -> "SparkSession":
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession

        session = SparkSession(self.address.target)
        # By default it waits ten minutes for a server that is down. Retries are Airflow's job.
        session.client.set_retry_policies([DefaultPolicy(max_retries=4)])
        held.callback(session.stop)
        return cast("Any", session)

    def _drive(self, held: ExitStack) -> "SparkSession":
        from pyspark.sql import SparkSession

        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise MeshmartError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
        held.enter_context(self._turn())
        address, is_local = self.address, self.address.target.startswith("local")
        (metastore := address.home.with_name(f"{address.home.name}.metastore")).mkdir(parents=True, exist_ok=True)
        # A driver that only plans runs most of its code too seldom for the optimising compiler to pay.
        java = f'-Dderby.system.home="{metastore}"' + ("" if is_local else f" {QUICK_COMPILER}")
        settings = {
            "spark.app.name": f"meshmart {address.database}",
            "spark.driver.defaultJavaOptions": java,
            "spark.driver.memory": "2g" if is_local else "1g",
            "spark.log.level": "OFF",
            "spark.sql.warehouse.dir": address.folder,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.ui.retainedExecutions": "10",
            "spark.ui.retainedJobs": "10",
            "spark.ui.retainedStages": "10",
        }
        if is_local or re.match(r"spark://(127\.0\.0\.1|localhost)\b", address.target):
            settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        held.callback(_end_java)
        builder = SparkSession.builder.master(address.target).config(map={**settings, **address.settings})
        try:
            session = builder.enableHiveSupport().getOrCreate()
        except Exception as error:
            reason = str(getattr(error, "java_exception", error)).partition("\n")[0]
            raise UnreachableError(f"Spark did not start on {address.target}: {reason}") from None
        held.callback(session.stop)
        return session


def _end_java() -> None:
    """Only its end makes the JVM let go of an embedded metastore."""
    from pyspark import SparkContext

    if gateway := SparkContext._gateway:
        SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
