"""Opens a bucket for the loader with the fs.s3a.* settings by which Spark reaches it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from pyarrow import fs

from meshmart.core.errors import MeshmartError

_IN_SPARK = "spark.hadoop."
_OURS = "fs.s3a."
_AS_THEY_ARE = {
    "access.key": "access_key",
    "secret.key": "secret_key",
    "session.token": "session_token",
    "assumed.role.arn": "role_arn",
    "assumed.role.external.id": "external_id",
}


def _file(variable: str, name: str, home: str) -> Path | None:
    folder = os.environ.get(variable) or (os.environ.get("SPARK_HOME") and f"{os.environ['SPARK_HOME']}/{home}")
    return path if folder and (path := Path(folder, name)).is_file() else None


def spark_defaults() -> dict[str, str]:
    path = _file("SPARK_CONF_DIR", "spark-defaults.conf", "conf")
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=]+)[ \t=]+(.*\S)", path.read_text(), re.MULTILINE)) if path else {}


def _hadoop_settings(in_url: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """In Spark's order, in which the later one wins."""
    if path := _file("HADOOP_CONF_DIR", "core-site.xml", "conf"):
        try:
            properties = ElementTree.parse(path).iter("property")
        except ElementTree.ParseError as error:
            raise MeshmartError(f"{path} is not valid XML: {error}.") from None
        yield from ((one.findtext("name", "").strip(), one.findtext("value", "").strip()) for one in properties)
    for name, value in {**spark_defaults(), **in_url}.items():
        if name.startswith(_IN_SPARK):
            yield name.removeprefix(_IN_SPARK), value


def _settings_of(bucket: str, in_url: Mapping[str, str]) -> dict[str, str]:
    """Without their prefix. A bucket's own go before the general ones."""
    given = dict(_hadoop_settings(in_url))
    return {
        name.removeprefix(prefix): re.sub(r"\$\{env\.(\w+)\}", lambda found: os.environ.get(found[1], ""), value)
        for prefix in (_OURS, f"{_OURS}bucket.{bucket}.")
        for name, value in given.items()
        if name.startswith(prefix) and value
    }


def file_system(bucket: str, in_url: Mapping[str, str]) -> fs.S3FileSystem:
    """What the settings leave open comes from AWS's usual variables and files, as it does for Spark."""
    given = _settings_of(bucket, in_url)
    options: dict[str, object] = {ours: given[name] for name, ours in _AS_THEY_ARE.items() if name in given}
    if "role_arn" in options and "access_key" in options:
        raise MeshmartError(
            "The loader cannot assume a role with fs.s3a.access.key. Give the key as AWS_ACCESS_KEY_ID."
        )
    scheme, _, endpoint = given.get("endpoint", "").rpartition("://")
    if endpoint:
        is_plain = given.get("connection.ssl.enabled", "").lower() == "false"
        options |= {"endpoint_override": endpoint.rstrip("/"), "scheme": scheme or ("http" if is_plain else "https")}
        options["force_virtual_addressing"] = given.get("path.style.access", "").lower() == "false"
    region = given.get("endpoint.region") or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    is_elsewhere = endpoint or os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_S3")
    if not is_elsewhere and "endpoint.region" not in given:
        region = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(region=region or "us-east-1", **options)
