"""Where Google Cloud Storage differs from S3."""

import sys

import polars as pl
import pytest

import fastprep as fp
from fastprep.errors import UsageError
from fastprep.io.filesystem.object_store import ObjectStore
from tests.io.filesystem import gcs_server, servers

TABLE = pl.DataFrame({"day": ["mon", "tue"], "n": [1, 2]})
BUCKET_URL = f"gs://{gcs_server.BUCKET}"


@pytest.fixture
def storage_options(only_loopback, tmp_path):
    def build_command(_directory, port):
        return [sys.executable, gcs_server.__file__, str(port)]

    with servers.run_server(build_command, tmp_path) as port:
        endpoint = f"http://{gcs_server.HOST}:{port}"
        yield {"google_endpoint_url": endpoint, "google_skip_signature": True}


def test_rerun_in_which_a_partition_vanishes(storage_options):
    output = f"{BUCKET_URL}/t/"
    options = {"partition_by": "day", "storage_options": storage_options}
    fp.Recipe().clean(TABLE, output, **options)
    fp.Recipe().clean(TABLE[:1], output, mode="replace", **options)
    assert fp.read(output, storage_options=storage_options).rows() == [(1, "mon")]
    objects = ObjectStore.from_url(output, storage_options).list_objects(BUCKET_URL)
    names = {info.url.split("/")[4] for info in objects if not info.name.endswith(".csv")}
    assert names == {"_SUCCESS", "day=mon"}


def test_transcoded_object_is_refused(storage_options):
    with pytest.raises(UsageError) as caught:
        fp.read(f"{BUCKET_URL}/transcoded.csv", storage_options=storage_options)
    assert caught.value.code == "transcoded_object"
    table = fp.read(f"{BUCKET_URL}/untransformed.csv", storage_options=storage_options)
    assert table.height == 1000
