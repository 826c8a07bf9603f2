"""A cluster of separate hosts, which share only an S3 server, gives the results of a local run."""

import gzip
import io
import threading
from contextlib import contextmanager
from dataclasses import replace

import deltalake
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from benchmarks.datasets import generate_block
from tests.engine.scheduling import namespaces
from tests.engine.scheduling.namespaces import (
    BUCKET,
    STORAGE_OPTIONS,
    WORKER_HOSTS,
    connect_client,
    upload_file,
    wait_for_workers,
)
from tests.engine.scheduling.test_cluster import MAIN, SMALL

ROW_COUNT = 4_000
URL = f"s3://{BUCKET}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if reason := namespaces.find_missing_requirement():
        pytest.skip(reason)
    with namespaces.start_cluster(tmp_path_factory.mktemp("hosts")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def expected(cluster, tmp_path_factory):
    """Upload the input, and return the result of a local run."""
    path = tmp_path_factory.mktemp("input") / "raw.csv"
    generate_block(0, ROW_COUNT, ROW_COUNT).write_csv(path)
    cluster.call(upload_file, path)
    return MAIN.clean(path, rejects=True)


def read_objects(prefix):
    s3 = namespaces.create_s3_client()
    entries = s3.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", [])
    keys = sorted(entry["Key"] for entry in entries if not entry["Key"].endswith("/"))
    return {key: s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}


def assert_outputs_equal(cluster, prefix, expected):
    objects = cluster.call(read_objects, prefix)
    for name, expected_rows in (("clean", expected.data), ("rejects", expected.rejects)):
        frames = [
            pl.read_parquet(io.BytesIO(data))
            for key, data in objects.items()
            if key.startswith(f"{prefix}/{name}") and key.endswith(".parquet")
        ]
        assert_frame_equal(pl.concat(frames), expected_rows)
    assert expected.rejects.height > 0


def run_main_job(client, prefix, output_name, **options):
    paths = f"{URL}/raw.csv", f"{URL}/{prefix}/{output_name}", f"{URL}/{prefix}/rejects.parquet"
    defaults = {"temp_dir": f"{URL}/{prefix}/scratch", "storage_options": STORAGE_OPTIONS}
    return MAIN.clean(*paths, cluster=client, memory=SMALL, **defaults | options)


def run_without_faults(prefix, output_name, options):
    with connect_client() as client:
        run_main_job(client, prefix, output_name, **options)


@contextmanager
def reconnect_dropped_workers(client, namespace_prefix):
    """Restore the link of a worker host once the scheduler has given its tasks to the other."""
    is_stopped = threading.Event()

    def restore_links():
        while not is_stopped.wait(0.1):
            connected = " ".join(client.nthreads())
            for host in WORKER_HOSTS:
                if f"{namespaces.ADDRESSES[host]}:" not in connected:
                    namespaces.run_ip("-n", namespace_prefix + host, "link", "set", "eth0", "up")

    thread = threading.Thread(target=restore_links)
    thread.start()
    try:
        yield
        wait_for_workers(client)
    finally:
        is_stopped.set()
        thread.join()


def run_with_faults(namespace_prefix, directory, fault):
    """Inject `fault` in each pass and in the task that joins the output. Return the passes."""
    pass_names = []

    def arm_fault(function_name):
        (directory / "fault").write_text(fault)
        (directory / "fault").rename(directory / f"{function_name}.armed")

    def handle_progress(progress):
        if progress.finished:
            assert not list(directory.glob("*.armed")), f"No task of {progress.name!r} failed."
            if progress.name == "write":
                arm_fault("_write_attempt")
        elif progress.number > len(pass_names):
            pass_names.append(progress.name)
            wait_for_workers(client)
            arm_fault("_read_batch" if progress.name == "read" else "run_items")

    with connect_client() as client, reconnect_dropped_workers(client, namespace_prefix):
        run_main_job(client, fault, "clean.parquet", progress=handle_progress)
    return pass_names


@pytest.mark.usefixtures("expected")
def test_hosts_share_no_temporary_directory(cluster):
    with pytest.raises(fp.UsageError) as caught:
        cluster.call(run_without_faults, "unshared", "clean/", {"temp_dir": None})
    assert caught.value.code == "scratch_not_shared"


def test_directory_output_matches_local_run(cluster, expected):
    cluster.call(run_without_faults, "directory", "clean/", {})
    assert_outputs_equal(cluster, "directory", expected)
    assert not cluster.call(read_objects, "directory/scratch")


@pytest.mark.parametrize("fault", ["kill", "partition"])
def test_worker_fault_in_each_pass_changes_no_row(cluster, expected, fault):
    for path in cluster.directory.glob("*.injected"):
        path.unlink()
    pass_names = cluster.call(run_with_faults, cluster.namespace_prefix, cluster.directory, fault)
    assert (pass_names[0], *pass_names[-2:]) == ("read", "write", "write rejects")
    assert len(list(cluster.directory.glob("*.injected"))) == len(pass_names) + 1
    assert_outputs_equal(cluster, fault, expected)


def clean_on_cluster(recipe, data, prefix, options):
    """`recipe` is a `Recipe` or a `Fitted`."""
    outputs = f"{URL}/{prefix}/clean.parquet", f"{URL}/{prefix}/rejects.parquet"
    defaults = {"temp_dir": f"{URL}/{prefix}/scratch", "storage_options": STORAGE_OPTIONS}
    with connect_client() as client:
        recipe.clean(data, *outputs, cluster=client, **defaults | options)


def write_delta_table(url, rows):
    options = STORAGE_OPTIONS | {"aws_allow_http": "true", "timeout": "30s"}
    deltalake.write_deltalake(url, rows, storage_options=options)


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet", "delta"])
def test_fitted_recipe_sends_no_rows_through_the_client(cluster, tmp_path, name):
    rows = generate_block(0, 100_000, 100_000)
    text, path = rows.write_csv().encode(), tmp_path / name
    if name == "delta":
        cluster.call(write_delta_table, f"{URL}/{name}", rows)
        path = rows
    else:
        if name == "rows.parquet":
            rows.write_parquet(path)  # Its one row group exceeds a partition.
        else:
            path.write_bytes(gzip.compress(text, 1) if name.endswith(".gz") else text)
        cluster.call(upload_file, path)
    fitted, prefix = MAIN.fit(path), f"fitted-{name}"
    options = {"memory": replace(SMALL, partition_bytes=2 << 20, bucket_bytes=2 << 20)}
    bytes_before = sum(cluster.get_transferred_bytes("client"))
    cluster.call(clean_on_cluster, fitted, f"{URL}/{name}", prefix, options)
    client_bytes = sum(cluster.get_transferred_bytes("client")) - bytes_before
    assert_outputs_equal(cluster, prefix, fitted.clean(path, rejects=True))
    assert client_bytes < len(text) / 8


def test_file_object_is_copied_to_the_object_store(cluster, expected):
    file = io.BytesIO(generate_block(0, ROW_COUNT, ROW_COUNT).write_csv().encode())
    cluster.call(clean_on_cluster, MAIN, file, "stream", {"memory": SMALL})
    assert_outputs_equal(cluster, "stream", expected)


def test_joins_reshaping_and_repairs_match_local_run(cluster, tmp_path):
    row = pl.int_range(2000)
    orders = pl.select(
        key=row % 900,
        version=row * 7 % 11,
        items=pl.concat_list(row % 5, row % 3),
        address=pl.struct(
            postcode=pl.format("P{}", row % 2),
            city=pl.when(row % 97 == 0)
            .then(pl.lit("Leds"))
            .when(row % 2 == 0)
            .then(pl.lit("Leeds"))
            .otherwise(pl.lit("York")),
        ),
        weight=pl.format("{} g", row),
        email=pl.format("user{}@example.com", row),
    )
    customers = pl.select(key=pl.int_range(800), low=pl.int_range(800) % 9, high=9)
    for name, rows in (("orders.parquet", orders), ("customers.parquet", customers)):
        rows.write_parquet(tmp_path / name, row_group_size=500)
        cluster.call(upload_file, tmp_path / name)
    recipe = fp.Recipe(
        fp.Unnest("address"),
        fp.Repair(),
        fp.ParseUnits("weight", to="kg"),
        fp.Mask("email", method="hash"),
        fp.Dedupe("key", order_by="version"),
        fp.Rule("key", reference="customers"),
        fp.Lookup("customers", "key"),
        fp.Explode("items"),
        fp.Unpivot(["low", "high"]),
        fp.SortRows(["value", "items"], descending=[True, False]),
    )
    options = {"mask_key": "a key of at least 16 bytes", "memory": SMALL}
    local_options = {"references": {"customers": customers}, "changes": tmp_path / "changes.csv"}
    expected = recipe.clean(orders, rejects=True, **options, **local_options)
    options |= {"references": {"customers": f"{URL}/customers.parquet"}}
    options |= {"changes": f"{URL}/steps/changes.csv"}
    cluster.call(clean_on_cluster, recipe, f"{URL}/orders.parquet", "steps", options)
    assert_outputs_equal(cluster, "steps", expected)
    changes = cluster.call(read_objects, "steps/changes.csv")["steps/changes.csv"]
    assert changes == (tmp_path / "changes.csv").read_bytes()
    assert b"Leds,Leeds" in changes
