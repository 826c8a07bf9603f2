import itertools
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fastprep.errors import DataError, MachineError, UsageError
from fastprep.io.filesystem.discovery import find_files, read_text
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.write import Outputs, write_text
from fastprep.io.write.commit import remote
from tests.io.filesystem.servers import enable_moto_credential_checks
from tests.io.write.helpers import publish_table, stage_table

OLD = pl.DataFrame({"town": ["Ely", "a/b ü", None], "n": [1, 2, 3]})
NEW = pl.DataFrame({"town": ["Ely", "Rye"], "n": [10, 20]})


def read_sorted_numbers(spec, options):
    files = find_files(spec, options)
    return sorted(n for file in files for n in pl.read_parquet(file.read(0, file.size))["n"])


@pytest.mark.parametrize("name", ["t.parquet", "a b/t [1].csv.gz", "t.jsonl", "t.json", "t.arrow"])
def test_file_is_written_and_read(bucket, name):
    scan = publish_table(OLD, f"{bucket.url}/{name}", 2, bucket.options)
    assert_frame_equal(scan.collect(), OLD)
    assert bucket.files() == [name]
    [file] = pickle.loads(pickle.dumps(find_files(f"{bucket.url}/{name}", bucket.options)))
    with file.open() as stream:
        stream.seek(-9, 2)
        assert file.read(0, file.size - 9) + stream.read() == bucket.get(name)
    file.check_unchanged()


def test_credentials_come_from_the_environment(bucket, monkeypatch):
    for name, value in bucket.environment.items():
        monkeypatch.setenv(name, value)
    write_text(f"{bucket.url}/recipe.yaml", "né")
    assert read_text(f"{bucket.url}/recipe.yaml") == bucket.get("recipe.yaml").decode() == "né"


def test_paginated_listing_is_complete_and_naturally_sorted(bucket):
    keys = [f"raw/day{n}.csv" for n in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.put, [*keys, "raw/_SUCCESS", "raw2/a.csv"], itertools.repeat(b"n")))
    for spec, expected in (("raw", keys), ("raw/day100?.csv", keys[1000:])):
        files = find_files(f"{bucket.url}/{spec}", bucket.options)
        assert [file.path for file in files] == [f"{bucket.url}/{key}" for key in expected]


def test_missing_object_is_a_usage_error(bucket):
    for path in (f"{bucket.url}/a.csv", f"{bucket.url}/*.csv", f"{bucket.url}-not/a.csv"):
        with pytest.raises(UsageError):
            find_files(path, bucket.options)


@pytest.mark.parametrize("replacement", [b"n\n2\n", b"n", None])
def test_object_that_changes_fails_the_read(bucket, replacement):
    bucket.put("a.csv", b"n\n1\n")
    [file] = find_files(f"{bucket.url}/", bucket.options)
    assert file.read(0, 2) == b"n\n"
    if replacement:
        bucket.put("a.csv", replacement)
    else:
        bucket.client.delete_object(Bucket=bucket.name, Key="a.csv")
    for operation in (file.check_unchanged, lambda: file.read(2, 2)):
        with pytest.raises(DataError, match="changed while"):
            operation()


def test_rejected_credential_is_reported_and_redacted(bucket):
    bucket.put("a.csv", b"n\n1\n")
    secrets = {"aws_access_key_id": "wrong-id-17", "aws_secret_access_key": "wrong-secret-17"}
    options = {**bucket.options, **secrets}
    assert "dummy" not in repr(find_files(bucket.url, bucket.options))
    with enable_moto_credential_checks(bucket.port) if bucket.server == "moto" else nullcontext():
        for operation in (read_text, lambda path, options: write_text(path, "", options)):
            with pytest.raises(UsageError, match="Check the credentials") as caught:
                operation(f"{bucket.url}/a.csv", options)
            assert "-17" not in "".join(traceback.format_exception(caught.value))


def test_unknown_option_and_credentials_in_url_are_refused():
    with pytest.raises(UsageError, match="Did you mean 'aws_region'"):
        ObjectStore.from_url("s3://bucket/a.csv", {"aws_regoin": "us-east-1"})
    with pytest.raises(UsageError, match="only a bucket and a key") as caught:
        ObjectStore.from_url("s3://id:hush@bucket/a.csv", None)
    assert "hush" not in str(caught.value)


def test_options_of_other_services_are_ignored():
    options = {"azure_storage_account_name": "shop", "google_skip_signature": True}
    assert ObjectStore.from_url("az://box/a.csv", options).options == (("account_name", "shop"),)
    assert ObjectStore.from_url("gs://box/a.csv", options).options == (("skip_signature", "true"),)


def test_rerun_replaces_the_whole_directory(bucket):
    scan = publish_table(OLD, out := f"{bucket.url}/out/", 1, bucket.options, partition_by="town")
    assert_frame_equal(scan.sort("n").collect(), OLD)
    towns = {file.partitions["town"] for file in find_files(out, bucket.options)}
    assert towns == set(OLD["town"])
    publish_table(NEW, out, 1, bucket.options, partition_by="town")
    assert len(bucket.files()) == 3
    assert "out/_SUCCESS" in bucket.files()
    by_polars = pl.read_parquet(out, storage_options=bucket.options)
    assert sorted(by_polars.select("town", "n").rows()) == NEW.rows()


def test_overlap_checks_apply_to_urls(bucket):
    bucket.put("raw/a.csv", b"n\n1\n")
    bucket.put("mine/notes.txt", b"")
    for path, message in (("raw/a.csv", "input"), ("raw/b.csv", "next run"), ("mine/", "didn't")):
        with (
            Outputs([f"{bucket.url}/raw"], bucket.options) as outputs,
            pytest.raises(UsageError, match=message),
        ):
            outputs.open_table(f"{bucket.url}/{path}")
    assert bucket.files() == ["mine/notes.txt", "raw/a.csv"]


@pytest.mark.parametrize("name", ["out/", "out.parquet"])
def test_later_run_stops_the_earlier_run(bucket, name):
    with Outputs((), bucket.options) as first:
        stage_table(first.open_table(out := f"{bucket.url}/{name}"), OLD)
        publish_table(NEW, out, None, bucket.options)
        with pytest.raises(UsageError, match="Another run"):
            first.commit()
    assert read_sorted_numbers(out, bucket.options) == [10, 20]
    assert all(key.startswith("out") for key in bucket.files())


def test_dropped_connection_is_retried(bucket, proxy):
    bucket.put("a.txt", b"text")
    requests = itertools.count()
    proxy.fails = lambda data: data.startswith(b"GET") and next(requests) == 0
    assert read_text(f"{bucket.url}/a.txt", {**proxy.options, "max_retries": 2}) == "text"
    assert next(requests) == 2


@pytest.mark.parametrize("max_copy_bytes", [remote.MAX_COPY_BYTES, 0])
def test_server_that_stops_during_an_upload_leaves_the_old_file(
    bucket, proxy, monkeypatch, max_copy_bytes
):
    monkeypatch.setattr(remote, "MAX_COPY_BYTES", max_copy_bytes)
    publish_table(OLD, out := f"{bucket.url}/out.parquet", None, bucket.options)
    proxy.stop_at(lambda data: b"partNumber=2" in data[:300])
    large = pl.DataFrame({"n": np.random.default_rng(0).random(2_000_000)})
    with pytest.raises(MachineError, match=r"writing .*out\.parquet"):
        publish_table(large, out, None, proxy.options)
    assert read_sorted_numbers(out, bucket.options) == [1, 2, 3]
    publish_table(NEW, out, None, bucket.options)
    assert bucket.files() == ["out.parquet"]


def test_server_that_stops_at_any_point_leaves_one_whole_generation(bucket, proxy):
    out, seen = f"{bucket.url}/day=1/", set()
    for point in itertools.count(1, 3):
        publish_table(OLD, out, None, bucket.options, partition_by="town")
        assert len(bucket.files()) == 4  # Nothing of the failed run is left.
        changes = itertools.count()
        proxy.stop_at(
            lambda data, changes=changes, point=point: (
                data.startswith((b"PUT", b"POST")) and next(changes) == point
            )
        )
        try:
            publish_table(NEW, out, None, proxy.options, partition_by="town")
            break
        except MachineError:
            numbers = read_sorted_numbers(out, bucket.options)
            seen.add(tuple(numbers))
            assert read_sorted_numbers(bucket.url, bucket.options) == numbers
            assert read_sorted_numbers(out + "town=Ely", bucket.options) == numbers[:1]
            if "day=1/_SUCCESS" in (keys := bucket.files()):
                assert sum(key.startswith("day=1/town") for key in keys) == len(numbers)
    assert seen == {(1, 2, 3), (10, 20)}


def test_listing_during_a_commit_is_retried(bucket, monkeypatch):
    publish_table(OLD, out := f"{bucket.url}/out/", None, bucket.options, partition_by="town")

    def list_during_commit(store, *arguments):
        monkeypatch.undo()
        before = store.list_objects(*arguments)
        publish_table(NEW, out, None, bucket.options, partition_by="town")
        return before[:2] + store.list_objects(*arguments)[2:]

    monkeypatch.setattr(ObjectStore, "list_objects", list_during_commit)
    assert read_sorted_numbers(out, bucket.options) == [10, 20]


def test_parts_copied_from_several_outputs_are_all_read(bucket):
    for name, table in (("a", OLD), ("b", NEW)):
        publish_table(table, f"{bucket.url}/{name}/", None, bucket.options)
    for key in bucket.files():
        bucket.put(f"both/{key[2:]}", bucket.get(key))
    assert read_sorted_numbers(f"{bucket.url}/both", bucket.options) == [1, 2, 3, 10, 20]
