"""A Dask cluster of two worker processes on loopback produces the results of a local run."""

import contextlib
import os
import socket
import threading
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask
import polars as pl
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import fastprep as fp
from benchmarks.datasets import generate_block
from fastprep import ops
from fastprep.cli import build_application
from fastprep.engine.memory.budget import MB, Budget
from fastprep.engine.memory.store import DiskBlock
from fastprep.engine.operators import duplicates, exchange
from fastprep.engine.scheduling import dask_outputs, dask_scheduler, dask_worker
from fastprep.engine.scheduling.dask_serialization import Serializer
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.filesystem.shared_scratch import DirectoryScratch
from fastprep.io.write import Outputs
from fastprep.io.write.commit import remote
from fastprep.names import col
from fastprep.stats.base import iter_leaves

pytestmark = pytest.mark.xdist_group("cluster")

ROW_COUNT = 6_000
SMALL = Budget(
    partition_bytes=120_000, bucket_bytes=60_000, cache_bytes=0, result_bytes=64 * MB, threads=2
)
MAIN = fp.Recipe(
    fp.Dedupe(),
    fp.Impute(["age", "income"], strategy="median"),
    fp.Impute("score", strategy="mean"),
    fp.Impute(["region", "plan"], strategy="mode"),
    fp.Outliers("income", method="iqr"),
    fp.Outliers("balance", method="zscore"),
)


@pytest.fixture(scope="module")
def client(only_loopback):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    loopback["scheduler_kwargs"] = {"dashboard": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "raw.csv"
    note = pl.format('said "{}",\nthen\n{}', "user", "visits")
    generate_block(0, ROW_COUNT, ROW_COUNT).with_columns(note=note).write_csv(path)
    return path


def build_recipe_with_callback(function):
    """A recipe whose last step calls `function` with each partition, on the workers."""

    def compute(rows):
        function(rows)
        return rows

    class CallbackStep(fp.Step):
        def apply(self, state, context):
            yield ops.Compute(inputs={"id": col("id")}, function=compute, outputs={"id": pl.Int64})

    return fp.Recipe(*MAIN.steps, CallbackStep())


def assert_results_equal(result, local):
    assert_frame_equal(result.data.lazy().collect(), local.data.lazy().collect())
    assert_frame_equal(result.rejects.lazy().collect(), local.rejects.lazy().collect())
    assert result.report.notices == local.report.notices
    steps = len(local.report.steps)
    actual, expected = (
        list(iter_leaves(run.report.to_dict()["steps"][:steps])) for run in (result, local)
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.arrow", "out/"])
def test_output_files_match_local_run(client, raw, tmp_path, monkeypatch, name):
    local = MAIN.clean(raw, rejects=True)
    scratch = tmp_path / "scratch"
    monkeypatch.setattr(DiskBlock, "load", lambda *_: pytest.fail("The client loaded rows"))
    monkeypatch.chdir(raw.parent)  # The workers keep their own working directory.
    outputs = f"{tmp_path}/{name}", tmp_path / "rejects.parquet"
    result = MAIN.clean(raw.name, *outputs, cluster=client, memory=SMALL, temp_dir=scratch)
    assert_results_equal(result, local)
    assert result.report.source_reads == 1
    assert not list(scratch.iterdir())


def test_client_payload_is_independent_of_row_count(client, tmp_path, monkeypatch):
    received, totals, load_result = [], [], dask_worker.load_result

    def record_payload_size(serializer, payload):
        is_inline = isinstance(payload, bytes)
        received.append(len(payload if is_inline else serializer.read_pickle(payload)))
        return load_result(serializer, payload)

    monkeypatch.setattr(dask_worker, "load_result", record_payload_size)
    recipe = fp.Recipe(fp.Dedupe(), fp.Outliers("balance", method="zscore"))
    for rows in (1 << 15, 1 << 17):
        generate_block(0, rows, rows).write_csv(path := tmp_path / "raw.csv")
        outputs = f"{tmp_path}/out/", tmp_path / "rejects.csv"
        result = recipe.clean(path, *outputs, partition_by="plan", mode="replace", cluster=client)
        assert result.data.collect().height == result.report.rows_out > 0.9 * rows
        totals.append(sum(received))
        received.clear()
    assert 0 < totals[1] < 1.1 * totals[0]


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [fp.Dedupe(["user", "plan"], keep="last")],
        lambda: [fp.Impute("income", strategy="median", by="region")],
        lambda: [fp.Lag("visits", by="plan"), fp.Impute("age", strategy="forward")],
        lambda: [fp.Resample(method="over"), fp.Shuffle()],
        lambda: [fp.Resample(method="under")],
    ],
    ids=["keyed dedupe", "group medians", "ordered", "oversample and shuffle", "undersample"],
)
def test_steps_give_the_local_result(client, raw, steps):
    recipe = fp.Recipe(*steps(), target="active")
    result = recipe.clean(raw, rejects=True, cluster=client, memory=SMALL)
    assert_results_equal(result, recipe.clean(raw, rejects=True))


def test_categories_of_a_frame_are_equal_in_every_process(client):
    table = generate_block(0, ROW_COUNT, ROW_COUNT).select(
        pl.col("user", "plan").cast(pl.Categorical)
    )
    result = fp.Recipe(fp.Dedupe()).clean(table, cluster=client, memory=SMALL)
    assert_frame_equal(result.data, table.unique(maintain_order=True))


def test_fit_and_a_lazy_transform(client, raw):
    fitted = MAIN.fit(raw, cluster=client, memory=SMALL)
    rows = fitted.transform(raw, cluster=client, memory=SMALL).collect()
    assert_frame_equal(rows, MAIN.fit(raw).transform(raw).collect())


@pytest.mark.parametrize(
    "split_options", [{"stratify": "plan"}, {"group": "user"}, {"time": "joined"}]
)
def test_split(client, raw, tmp_path, split_options):
    outputs = [tmp_path / "train.parquet", f"{tmp_path}/test/"]
    parts = fp.split(raw, output=outputs, cluster=client, memory=SMALL, **split_options)
    for part, local in zip(parts, fp.split(raw, **split_options), strict=True):
        assert_frame_equal(part.collect(), local.lazy().collect())


def test_profile(client, raw):
    actual, local = (fp.profile(raw, cluster=cluster, memory=SMALL) for cluster in (client, None))
    assert actual.duplicates > 0
    assert list(iter_leaves(actual.to_dict())) == pytest.approx(list(iter_leaves(local.to_dict())))


def test_object_store_credentials_are_absent_from_task_files(client, raw, bucket, tmp_path):
    bucket.put("raw.csv", raw.read_bytes())
    tasks = {}

    def record_task_files(progress):
        tasks.update({path: path.read_bytes() for path in tmp_path.glob("*/*.task")})

    paths = (f"{bucket.url}/{name}" for name in ("raw.csv", "clean/", "rejects.csv"))
    options = {
        "storage_options": bucket.options,
        "temp_dir": tmp_path,
        "progress": record_task_files,
    }
    result = MAIN.clean(*paths, cluster=client, memory=SMALL, **options)
    assert_results_equal(result, MAIN.clean(raw, rejects=True))
    secret = bucket.options["aws_secret_access_key"].encode()
    assert any(bucket.name.encode() in task for task in tasks.values())
    assert not any(secret in task for task in tasks.values())


def test_late_value_widens_column_type(client, tmp_path):
    path = tmp_path / "late.csv"
    path.write_text("id,kg\n" + "".join(f"{n},{n}\n" for n in range(60_000)) + "0,1.5\n")
    result = fp.Recipe().clean(path, tmp_path / "out.parquet", cluster=client, memory=SMALL)
    assert result.data.collect()["kg"].to_list() == [*range(60_000), 1.5]


def test_spilled_bytes_are_those_of_the_workers(client, raw):
    local = MAIN.clean(raw, memory=SMALL).report.bytes_spilled
    assert local > raw.stat().st_size / 2
    spilled = MAIN.clean(raw, cluster=client, memory=SMALL).report.bytes_spilled
    assert spilled == pytest.approx(local, rel=0.1)


def test_the_command_takes_an_address(client, raw, tmp_path):
    MAIN.save(recipe := tmp_path / "recipe.yaml")
    arguments = ["clean", raw, "-o", tmp_path / "out.parquet", "--recipe", recipe]
    arguments += ["--cluster", client.scheduler.address]
    invocation = CliRunner().invoke(build_application(), list(map(str, arguments)))
    assert invocation.exit_code == 0, invocation.output
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), MAIN.clean(raw).data)


def test_polars_has_as_many_threads_as_its_worker(client, raw):
    fp.Recipe().clean(raw, cluster=client)
    assert set(client.run(pl.thread_pool_size).values()) == {1}


def test_too_many_rejects_prevent_output_commit(client, raw, tmp_path):
    outputs = tmp_path / "out.parquet", tmp_path / "rejects.csv"
    with pytest.raises(fp.TooManyRejects):
        MAIN.clean(raw, *outputs, max_rejected=1, cluster=client)
    assert [path.name for path in tmp_path.iterdir()] == ["rejects.csv"]


@pytest.mark.parametrize("error_type", [fp.DataError, ZeroDivisionError])
def test_worker_error_keeps_type_and_removes_files(client, raw, tmp_path, error_type):
    def fail(rows):
        raise error_type("the step's own words")

    with pytest.raises(error_type, match="the step's own words"):
        build_recipe_with_callback(fail).clean(
            raw, f"{tmp_path}/out/", cluster=client, memory=SMALL, temp_dir=tmp_path
        )
    assert not list(tmp_path.iterdir())


def test_bad_line_error_matches_local_run(client, raw, tmp_path):
    (path := tmp_path / "bad.csv").write_bytes(raw.read_bytes() + b"1," * 20 + b"1\n")
    with pytest.raises(fp.DataError) as local:
        MAIN.clean(path)
    with pytest.raises(fp.DataError) as distributed:
        MAIN.clean(path, cluster=client, memory=SMALL)
    assert str(distributed.value) == str(local.value)


def test_row_collecting_step_raises_before_any_pass(client, raw):
    passes = []
    recipe = fp.Recipe(*MAIN.steps, fp.Resample(method="smote"), target="active")
    with pytest.raises(fp.UsageError, match=r"resample.*cluster"):
        recipe.clean(raw, cluster=client, progress=passes.append)
    assert not passes


def test_unpicklable_step_raises(client, raw):
    lock = threading.Lock()
    with pytest.raises(fp.UsageError) as caught:
        build_recipe_with_callback(lambda rows: lock).clean(raw, cluster=client)
    assert caught.value.code == "task_not_picklable"


@contextlib.contextmanager
def patch_one_worker(client, module, name, value):
    def replace_attribute(value):
        import importlib

        patched_module = importlib.import_module(module)
        before = getattr(patched_module, name)
        setattr(patched_module, name, value)
        importlib.import_module(
            "fastprep.engine.scheduling.dask_worker"
        ).get_software_versions.cache_clear()
        return before

    address = min(client.nthreads())
    before = client.run(replace_attribute, value, workers=[address])[address]
    try:
        yield address
    finally:
        client.run(replace_attribute, before, workers=[address])


@pytest.mark.parametrize("package", ["fastprep", "polars"])
def test_worker_version_mismatch_raises(client, raw, package):
    with (
        patch_one_worker(client, package, "__version__", "0.0.1") as address,
        pytest.raises(fp.UsageError, match=rf"(?i){address} has .*{package} 0\.0\.1"),
    ):
        MAIN.clean(raw, cluster=client)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that is per process")
def test_unshared_storage_raises(client, raw, tmp_path, monkeypatch):
    monkeypatch.chdir(raw.parent)
    with pytest.raises(fp.UsageError, match="temp_dir"):
        MAIN.clean(raw, cluster=client, temp_dir="/proc/self/cwd")
    with pytest.raises(fp.UsageError, match=r"does not see .*raw\.csv"):
        MAIN.clean("/proc/self/cwd/raw.csv", cluster=client)


def test_invalid_or_unreachable_address_raises(raw):
    for invalid_cluster in ("", True):
        with pytest.raises(fp.UsageError, match="Client or its address"):
            MAIN.clean(raw, cluster=invalid_cluster)
    with (
        socket.socket() as unlistened_socket,
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
    ):
        unlistened_socket.bind(("127.0.0.1", 0))
        with pytest.raises(fp.MachineError, match="No Dask scheduler answered"):
            MAIN.clean(raw, cluster=f"tcp://127.0.0.1:{unlistened_socket.getsockname()[1]}")


def test_cluster_without_workers_times_out(client, raw, monkeypatch):
    monkeypatch.setattr(dask_scheduler, "WORKER_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(client, "nthreads", dict)
    with pytest.raises(fp.MachineError) as caught:
        MAIN.clean(raw, cluster=client)
    assert caught.value.code == "no_workers"


def test_budget_fits_smallest_worker():
    large_worker, small_worker = (
        dask_worker.WorkerResources(2, 8000 * MB),
        dask_worker.WorkerResources(4, 400 * MB),
    )
    budget = dask_scheduler.compute_cluster_budget(None, [large_worker, small_worker])
    assert (budget.threads, budget.cache_bytes) == (6, 0)
    assert (
        small_worker.threads * budget.bucket_bytes
        < Budget.from_memory(small_worker.memory, 1).bucket_bytes * 1.01
    )
    assert (
        dask_scheduler.compute_cluster_budget("400MB", [large_worker]).bucket_bytes
        == Budget.from_memory("400MB", 2).bucket_bytes
    )
    with pytest.raises(fp.UsageError, match="--memory-limit"):
        dask_scheduler.compute_cluster_budget(None, [dask_worker.WorkerResources(1, 100 * MB)])


def test_a_killed_worker_loses_and_doubles_nothing(client, raw, tmp_path):
    exit_marker, driver = tmp_path / "died", os.getpid()

    def exit_once(rows):
        if os.getpid() != driver and rows["id"].median() > ROW_COUNT / 2:
            with contextlib.suppress(FileExistsError):
                exit_marker.mkdir()
                os._exit(1)

    outputs = f"{tmp_path}/out/", tmp_path / "rejects.parquet"
    result = build_recipe_with_callback(exit_once).clean(
        raw, *outputs, cluster=client, memory=SMALL
    )
    assert exit_marker.exists()
    assert_results_equal(result, MAIN.clean(raw, rejects=True))
    assert pl.read_parquet(tmp_path / "out/*.parquet").height == result.report.rows_out
    while len(client.nthreads()) < 2:  # Wait for the replacement worker, for later tests.
        time.sleep(0.05)


def test_fuzzy_dedupe_is_refused_in_fit_and_in_transform(client, tmp_path):
    input_path, output_path = tmp_path / "people.csv", f"{tmp_path}/output/"
    input_path.write_text("name,city\nAnn Lee,Leeds\nBo Chan,York\n")
    recipe = fp.Recipe(fp.Dedupe(method="fuzzy", action="flag"))
    passes = []
    for run in (recipe.clean, recipe.fit(input_path).transform):
        with pytest.raises(fp.UsageError, match="dedupe") as raised:
            run(input_path, output_path, cluster=client, progress=passes.append)
        assert raised.value.code in ("step_needs_local_run", "cluster_unsupported")
    assert not passes


def test_lookup_sort_and_reshaping_match_local_run(client, tmp_path):
    row = pl.int_range(3000)
    data = pl.select(key=row % 900, version=row * 7 % 11, items=pl.concat_list(row % 5, row % 3))
    customers = tmp_path / "customers.csv"
    pl.select(key=pl.int_range(800), low=pl.int_range(800) % 9, high=9).write_csv(customers)
    recipe = fp.Recipe(
        fp.Dedupe("key", order_by="version"),
        fp.Rule("key", reference="customers"),
        fp.Lookup("customers", "key"),
        fp.Explode("items"),
        fp.Unpivot(["low", "high"]),
        fp.SortRows(["value", "items"], descending=[True, False]),
    )
    options = {"rejects": True, "references": {"customers": customers}}
    expected = recipe.clean(data, **options)
    actual = recipe.clean(data, cluster=client, memory=SMALL, **options)
    assert actual.data.height == 800 * 4
    assert_frame_equal(actual.data, expected.data)
    assert_frame_equal(actual.rejects, expected.rejects)


def test_mask_key_is_absent_from_scratch(client, raw, tmp_path):
    key, contents = "a key of at least 16 bytes", []

    def record_task_files(progress):
        contents.extend(path.read_bytes() for path in tmp_path.glob("*/*.task"))

    recipe = fp.Recipe(fp.Mask("user", method="hash"))
    options = {"mask_key": key, "memory": SMALL, "temp_dir": tmp_path}
    result = recipe.clean(raw, cluster=client, progress=record_task_files, **options)
    assert_frame_equal(result.data, recipe.clean(raw, mask_key=key).data)
    assert any(b"_compute_digests" in content for content in contents)
    assert not any(key.encode() in content for content in contents)


def test_modified_pickle_in_scratch_is_not_loaded(tmp_path):
    serializer = Serializer(DirectoryScratch(str(tmp_path)))
    stored = serializer.write_pickle(serializer.dump_value(1), ".task")
    (tmp_path / stored.name).write_bytes(serializer.dump_value(2))
    with pytest.raises(fp.MachineError) as caught:
        serializer.read_pickle(stored)
    assert caught.value.code == "scratch_modified"


@pytest.mark.parametrize("failure_count", [2, 3])
def test_task_has_three_attempts_to_reach_the_store(client, raw, tmp_path, failure_count):
    def fail_first_partition(rows):
        if rows.height and rows["id"][0] == 0:
            attempt_count = len(list(tmp_path.iterdir()))
            if attempt_count < failure_count:
                (tmp_path / str(attempt_count)).touch()
                raise fp.MachineError("The store is unreachable.", code="object_store_error")

    run = partial(build_recipe_with_callback(fail_first_partition).clean, raw, memory=SMALL)
    if failure_count < 3:
        assert_frame_equal(run(cluster=client).data, MAIN.clean(raw).data)
    else:
        with pytest.raises(fp.MachineError) as caught:
            run(cluster=client)
        assert caught.value.code == "object_store_error"
    assert len(list(tmp_path.iterdir())) == failure_count


def test_file_above_the_copy_limit_is_published_by_a_worker(client, raw, bucket, monkeypatch):
    monkeypatch.setattr(remote, "MAX_COPY_BYTES", 0)
    for name in ("copy", "upload", "upload_stream"):
        monkeypatch.setattr(ObjectStore, name, lambda *_: pytest.fail("The client sent the file"))
    MAIN.clean(raw, f"{bucket.url}/out.parquet", cluster=client, storage_options=bucket.options)
    assert_frame_equal(pl.read_parquet(bucket.get("out.parquet")), MAIN.clean(raw).data)
    assert bucket.files() == ["out.parquet"]


def test_each_attempt_to_join_a_file_writes_its_own(tmp_path):
    serializer = Serializer(DirectoryScratch(str(tmp_path)))
    with Outputs() as outputs:
        writer = outputs.open_table(tmp_path / "out.csv")
        attempts = [
            dask_outputs._write_attempt(serializer, writer, {name: pl.Int64}, []) for name in "ab"
        ]
        assert [attempt.destination.staged.read_text() for attempt in attempts] == ["a\n", "b\n"]


@pytest.mark.parametrize("modulus", [750, 1], ids=["pairs", "all equal"])
def test_two_level_exchange_finds_duplicates_with_fewer_blocks(client, monkeypatch, modulus):
    key = pl.int_range(1_500) * 7 % modulus
    data = pl.select(first=key, second=key // 3)
    budget = replace(SMALL, partition_bytes=800, bucket_bytes=4_800)
    block_counts, transpose_blocks = [], exchange.transpose_blocks

    def count_blocks(task_blocks, target_count):
        targets = transpose_blocks(task_blocks, target_count)
        block_counts.append(sum(map(len, targets)))
        return targets

    monkeypatch.setattr(exchange, "_MAX_DIRECT_BUCKET_COUNT", 1)
    for module in (exchange, duplicates):
        monkeypatch.setattr(module, "transpose_blocks", count_blocks)
    result = fp.Recipe(fp.Dedupe()).clean(data, cluster=client, memory=budget)
    assert_frame_equal(result.data, data.head(modulus))
    assert 0 < sum(block_counts) < 300  # One level has that many for 30 partitions and 10 buckets.
