"""Profiles, roles, encryption, timeouts and part sizes, checked through boto3."""

import os
import socket

import polars as pl
import pytest

import fastprep as fp
from fastprep.errors import MachineError, UsageError
from fastprep.io.filesystem import object_store
from fastprep.io.filesystem.discovery import find_files, read_text
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.write import write_text
from tests.io.filesystem import servers
from tests.io.write.helpers import publish_table

TABLE = pl.DataFrame({"day": ["mon", "tue"], "n": [1, 2]})


@pytest.fixture
def moto_bucket(bucket):
    if bucket.server != "moto":
        pytest.skip("SeaweedFS has no KMS or STS in this configuration")
    return bucket


def test_profile_gives_credentials_and_endpoint(bucket, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        f"[profile shop]\nendpoint_url = {bucket.options['aws_endpoint_url']}\nregion = us-east-1\n"
        f"aws_access_key_id = {servers.KEY}\naws_secret_access_key = {servers.SECRET}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    options = {"aws_profile": "shop", "timeout": "1m"}
    assert publish_table(TABLE, f"{bucket.url}/t.parquet", None, options).collect().equals(TABLE)
    with pytest.raises(UsageError, match="absent") as caught:
        read_text(f"{bucket.url}/a.txt", bucket.options | {"profile": "absent"})
    assert caught.value.code == "access_denied"
    monkeypatch.setenv("AWS_PROFILE", "shop")
    assert fp.read(f"{bucket.url}/t.parquet").equals(TABLE)


def test_explicit_options_override_the_environment(bucket, proxy, monkeypatch):
    requests = []
    proxy.fails = requests.append
    monkeypatch.setenv("AWS_SESSION_TOKEN", "unrelated-token")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_METADATA_ENDPOINT"])
    write_text(f"{bucket.url}/a.txt", "text", proxy.options)
    assert bucket.get("a.txt") == b"text"
    assert b"unrelated-token" not in b"".join(requests)


def test_role_is_assumed(moto_bucket, proxy, monkeypatch):
    requests = []
    proxy.fails = requests.append
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", moto_bucket.options["aws_endpoint_url"])
    options = proxy.options | {"role_arn": "arn:aws:iam::123456789012:role/writer"}
    write_text(f"{moto_bucket.url}/a.txt", "text", options)
    assert b"Credential=ASIA" in requests[0]  # The prefix of a temporary key.
    assert servers.KEY.encode() not in b"".join(requests)


def test_every_published_object_is_encrypted(moto_bucket):
    encryption = {"aws_server_side_encryption": "aws:kms", "aws_sse_kms_key_id": "key-17"}
    options = moto_bucket.options | encryption
    for name in ("t.parquet", "t/"):
        scan = publish_table(TABLE, f"{moto_bucket.url}/{name}", None, options)
        assert scan.collect().equals(TABLE)
    fp.Recipe().clean(TABLE, f"{moto_bucket.url}/d", output_format="delta", storage_options=options)
    for key in moto_bucket.files():
        actual = moto_bucket.client.head_object(Bucket=moto_bucket.name, Key=key)
        assert (actual["ServerSideEncryption"], actual["SSEKMSKeyId"]) == ("aws:kms", "key-17")


@pytest.mark.parametrize(
    ("timeout", "expected_error"), [(0.05, MachineError), ("50ms", MachineError), ("x", UsageError)]
)
def test_timeout_stops_a_request_with_no_response(only_loopback, timeout, expected_error):
    with socket.create_server((servers.HOST, 0)) as server:
        options = {
            "endpoint_url": f"http://{servers.HOST}:{server.getsockname()[1]}",
            "access_key_id": servers.KEY,
            "secret_access_key": servers.SECRET,
        }
        with pytest.raises(expected_error):
            read_text("s3://bucket/a.txt", options | {"timeout": timeout, "max_retries": 0})


def test_part_size_grows_to_fit_the_part_count_limit(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(object_store, "MAX_PART_COUNT", 2)
    data, url = os.urandom(2 * object_store.MIN_PART_BYTES + 1), f"{bucket.url}/a.bin"
    (tmp_path / "a.bin").write_bytes(data)
    store = ObjectStore.from_url(url, bucket.options)
    store.upload(url, tmp_path / "a.bin")
    assert bucket.client.head_object(Bucket=bucket.name, Key="a.bin")["ETag"].endswith('-2"')
    assert bucket.get("a.bin") == data
    assert store.read_ranges(url, [(9, 2), (5, 0), (0, 3)]) == [data[9:11], b"", data[:3]]


def test_directory_markers_are_not_files(bucket):
    for key in ("t/", "t/day=mon/", "t/day=sun/", "raw/empty.csv/"):
        bucket.put(key, b"")
    bucket.put("raw/a.csv", b"n\n1\n")
    for _ in range(2):
        publish_table(TABLE, f"{bucket.url}/t/", None, bucket.options, partition_by="day")
    assert fp.read(f"{bucket.url}/t", storage_options=bucket.options)["n"].to_list() == [1, 2]
    [file] = find_files(f"{bucket.url}/raw/*", bucket.options)
    assert file.path == f"{bucket.url}/raw/a.csv"


@pytest.mark.parametrize(
    ("scheme", "options", "expected"),
    [
        ("az", {"account_key": "a2V5"}, {"account_key": "a2V5"}),
        ("az", {"azure_storage_sas_token": "sig=a"}, {"sas_key": "sig=a"}),
        (
            "az",
            {"client_id": "a", "client_secret": "b", "tenant_id": "c", "use_azure_cli": False},
            {"client_id": "a", "client_secret": "b", "tenant_id": "c"},
        ),
        ("gs", {"google_bearer_token": "a", "project_id": "b"}, {"bearer_token": "a"}),
        (
            "s3",
            {"endpoint": "localhost", "virtual_hosted_style_request": True, "skip_signature": 1},
            {"endpoint": "https://box.localhost", "skip_signature": "true"},
        ),
    ],
)
def test_options_reach_the_client(only_loopback, scheme, options, expected):
    options = {"azure_storage_account_name": "shop", **options}
    client = ObjectStore.from_url(f"{scheme}://box/a.csv", options).get_client()  # No request.
    assert expected.items() <= client.config.items()
