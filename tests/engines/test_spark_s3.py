"""The loader's half of a Spark warehouse on S3. Spark's own half needs jars that PySpark does not bring."""

import io
from datetime import date, timedelta
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from meshmart.core.business_time import now
from meshmart.core.errors import MeshmartError, UnreachableError
from meshmart.engines import EngineOptions, engine_for
from meshmart.engines.examination import examine
from meshmart.engines.spark.layout import Layout, Layouts, Part
from tests.support.ports import free_port
from tests.support.s3_server import KEY, REGION, SECRET


@pytest.fixture
def engine_with(s3, monkeypatch, tmp_path):
    """The variables name a loopback port on which nothing listens, so that only the settings lead to the server."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    for name in ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)

    def engine(bucket, settings):
        options = {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}
        url = f"spark://local/shop?{urlencode({'folder': f's3a://{bucket}/shop'} | options)}"
        return engine_for(url, EngineOptions(root=tmp_path))

    return engine


def settings_for(s3):
    return {"endpoint": s3.endpoint, "endpoint.region": REGION, "access.key": f"{KEY}-of-spark", "secret.key": SECRET}


def parquet(rows):
    pq.write_table(pa.table({"n": range(rows)}), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("place", ["url", "bucket", "spark-defaults.conf", "core-site.xml"])
def test_the_loader_reaches_the_bucket_by_sparks_settings(s3, engine_with, place, tmp_path, monkeypatch):
    bucket, settings = s3.new_bucket(), settings_for(s3)
    given = settings if place == "url" else {}
    if place == "bucket":
        settings |= {"endpoint": f"127.0.0.1:{s3.port}", "connection.ssl.enabled": "false"}
        given = {f"bucket.{bucket}.{name}": value for name, value in settings.items()} | {"endpoint": "127.0.0.1:1"}
    elif place == "spark-defaults.conf":
        monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
        lines = (f"spark.hadoop.fs.s3a.{name}  {value}\n" for name, value in settings.items())
        (tmp_path / place).write_text("".join(lines) + "# spark.hadoop.fs.s3a.endpoint 127.0.0.1:1\n")
    elif place == "core-site.xml":
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
        each = (
            f"<property><name>fs.s3a.{name}</name><value>{value}</value></property>" for name, value in settings.items()
        )
        (tmp_path / place).write_text(f"<configuration>{''.join(each)}</configuration>")
    engine = engine_with(bucket, given)
    with engine.writing():
        assert list(s3.objects(bucket)) == ["shop/_meshmart"]
    # The server takes any key, so the client is asked which it has.
    assert engine.files.system.__reduce__()[1][0]["access_key"] == settings["access.key"]


def test_the_loader_uploads_counts_and_reads_rows_and_deletes_only_what_nobody_needs(
    s3, engine_with, monkeypatch, tmp_path
):
    bucket = s3.new_bucket()
    engine, kept = engine_with(bucket, settings_for(s3)), "dw_t/meshmart_write=w1/day=2024-03-01"
    (tmp_path / "rows.parquet").write_bytes(parquet(5))
    with engine.writing() as warehouse:
        # As the executors leave them, with no objects for the folders.
        for path in (kept, "dw_t/meshmart_write=w2/day=2024-03-01", "dw_t/meshmart_write=w0", "_stage/crashed/a"):
            s3.client.put_object(Bucket=bucket, Key=f"shop/{path}/part.parquet", Body=parquet(3))
        engine.files.upload(tmp_path / "rows.parquet", "_stage/other/b")
        assert engine.files.rows_by_folder("_stage") == {"_stage/crashed/a": 3, "_stage/other/b": 5}
        schema = pa.schema({"n": pa.int64(), "day": pa.date32()})
        read = pa.Table.from_batches(engine.files.batches("dw_t", schema, {kept: "2024-03-01"}, "day"))
        assert read.to_pydict() == {"n": [0, 1, 2], "day": [date(2024, 3, 1)] * 3}
        parts, retired = {"2024-03-01": Part(path=kept, rows=3)}, {"dw_t/meshmart_write=w0": now()}
        layout = Layout(parts=parts, registered={"2024-03-01": kept}, retired=retired, suits_hive=True)
        Layouts(warehouse.state).save("dw_t", layout)

        def left_after(time):
            monkeypatch.setattr("meshmart.engines.spark.warehouse.now", lambda: now() + time)
            warehouse.settle("dw_t", timedelta(hours=1))
            return sorted(key.split("/")[2] for key in s3.objects(bucket) if key.endswith(".parquet"))

        assert left_after(timedelta()) == ["crashed", "meshmart_write=w0", "meshmart_write=w1", "other"]
        assert left_after(timedelta(hours=23)) == ["crashed", "meshmart_write=w1", "other"]
        assert left_after(timedelta(hours=25)) == ["meshmart_write=w1"]
        assert warehouse.sizes()["dw_t"] == len(parquet(3))


def test_check_names_a_missing_bucket_and_missing_jars(s3, pyspark, engine_with):
    findings = examine(engine_with("absent", settings_for(s3))).findings
    bucket, jars = (finding.text for finding in findings if finding.level == "failure")
    assert "There is no bucket absent" in bucket
    assert "hadoop-aws" in jars


def test_a_server_that_is_away_is_worth_a_retry_and_half_a_login_is_refused(s3, engine_with):
    away = settings_for(s3) | {"endpoint": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(UnreachableError, match="s3a://any/shop answered") as caught, engine_with("any", away).writing():
        pass
    assert SECRET not in str(caught.value)
    with pytest.raises(MeshmartError, match="both access_key and secret_key"):
        engine_with("any", settings_for(s3) | {"secret.key": ""})
