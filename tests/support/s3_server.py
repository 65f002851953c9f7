"""A server of our own that speaks S3, on a free loopback port: Moto, which keeps its objects in memory."""

import os
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.ports import free_port, wait_until_up

REGION, KEY, SECRET = "us-east-1", "tester", "not-a-real-secret"


class S3:
    def __init__(self, port):
        self.port, self.endpoint = port, f"http://127.0.0.1:{port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        """Set these before a client is made, so that it asks no other host for a region or a login."""

    @property
    def client(self):
        """Another library than the one that meshmart uses."""
        import boto3
        from botocore.config import Config

        login = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        config = Config(proxies={}, defaults_mode="legacy")
        return boto3.client("s3", endpoint_url=self.endpoint, region_name=REGION, config=config, **login)

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"test-{uuid.uuid4().hex[:12]}"))
        return name

    def url(self, path):
        """Of `bucket/prefix`, as Arrow takes it."""
        return f"s3://{path}?endpoint_override=127.0.0.1:{self.port}&scheme=http&region={REGION}"

    def objects(self, bucket):
        """Contents by key, without the empty objects that stand for folders."""
        client = self.client
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        keys = (one["Key"] for page in pages for one in page.get("Contents", ()) if not one["Key"].endswith("/"))
        return {key: client.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


@contextmanager
def s3_server():
    server = S3(free_port())
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(server.port)]
    with tempfile.TemporaryDirectory(prefix="s3-") as folder:
        with (log := Path(folder, "server.log")).open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | server.environment)
        try:
            wait_until_up(process, log, lambda: socket.create_connection(("127.0.0.1", server.port)).close(), OSError)
            yield server
        finally:
            process.kill()
            process.wait()
