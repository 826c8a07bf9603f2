import os
import shutil
import socket
from dataclasses import dataclass

import boto3
import pytest

from tests.io.filesystem import servers

COMMANDS = {"moto": servers.build_moto_command}
if shutil.which("weed"):
    COMMANDS["seaweedfs"] = servers.build_seaweed_command


@pytest.fixture(scope="package")
def only_loopback():
    """Prevent clients from using a profile, a proxy or a metadata address."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as metadata_socket:
        for name in list(os.environ):
            if name.startswith(("AWS_", "GOOGLE_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        metadata_socket.bind((servers.HOST, 0))  # It never listens, so it refuses connections.
        address = f"{servers.HOST}:{metadata_socket.getsockname()[1]}"
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
            patch.setenv(name, address)
        patch.setenv("AWS_METADATA_ENDPOINT", f"http://{address}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        yield


@dataclass
class Bucket:
    """A bucket accessed through boto3, independently of fastprep."""

    server: str
    port: int
    client: object
    name: str = ""

    @property
    def url(self):
        return f"s3://{self.name}"

    @property
    def options(self):
        return {
            "aws_endpoint_url": f"http://{servers.HOST}:{self.port}",
            "aws_region": "us-east-1",
            "aws_access_key_id": servers.KEY,
            "aws_secret_access_key": servers.SECRET,
        }

    @property
    def environment(self):
        return {name.upper(): value for name, value in self.options.items()}

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def files(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return sorted(key for key in keys if not key.endswith("/"))


@pytest.fixture(scope="package", params=COMMANDS)
def server(request, only_loopback, tmp_path_factory):
    with servers.run_server(COMMANDS[request.param], tmp_path_factory.mktemp("s3")) as port:
        client = boto3.client(
            "s3",
            endpoint_url=f"http://{servers.HOST}:{port}",
            region_name="us-east-1",
            aws_access_key_id=servers.KEY,
            aws_secret_access_key=servers.SECRET,
        )
        yield request.param, port, client


@pytest.fixture
def bucket(server):
    bucket = Bucket(*server, name=f"test-{os.urandom(6).hex()}")
    bucket.client.create_bucket(Bucket=bucket.name)
    return bucket


@pytest.fixture
def proxy(bucket):
    with servers.FaultInjectingProxy(bucket.port) as proxy:
        proxy.options = {**bucket.options, "aws_endpoint_url": proxy.endpoint, "max_retries": 0}
        yield proxy
        proxy.shutdown()
