"""Counts that decide how a run scales: the tasks of each pass, and the driver's bytes."""

import threading
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.engine.memory import budget
from fastprep.engine.scheduling.runner import Runner
from fastprep.io.filesystem.files import LocalFile
from fastprep.io.read.parquet.arrow_reader import ArrowDecoder

ROW_COUNT = 600_000


@dataclass
class RunCounts:
    tasks_by_pass: dict[str, int] = field(default_factory=dict)
    """The largest task count of any `Runner.map` call in each pass."""
    driver_bytes: int = 0
    worker_bytes: int = 0


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    values = pl.Series(random.normal(size=ROW_COUNT)).scatter(np.arange(0, ROW_COUNT, 7), None)
    return pl.DataFrame({"count": np.arange(ROW_COUNT), "x": values})


@pytest.fixture(scope="module")
def csv_path(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "table.csv"
    table.write_csv(path)
    return path


@pytest.fixture
def counts(monkeypatch):
    """Record the counts of a run, whose minimum partition size is scaled down to the input."""
    counts, run_map, read = RunCounts(), Runner.map, LocalFile.read
    lock, driver = threading.Lock(), threading.current_thread()

    def count_tasks(runner, task, items):
        for task_count, result in enumerate(run_map(runner, task, items), 1):
            name = runner.passes[-1].name
            counts.tasks_by_pass[name] = max(counts.tasks_by_pass.get(name, 0), task_count)
            yield result

    def count_bytes(file, offset, length):
        data = read(file, offset, length)
        with lock:
            if threading.current_thread() is driver:
                counts.driver_bytes += len(data)
            else:
                counts.worker_bytes += len(data)
        return data

    monkeypatch.setattr(budget, "_MIN_PARALLEL_PARTITION_BYTES", 1 << 16)
    monkeypatch.setattr(Runner, "map", count_tasks)
    monkeypatch.setattr(LocalFile, "read", count_bytes)
    return counts


@pytest.mark.parametrize("threads", [2, 16, 64])
def test_workers_share_every_pass_over_a_csv_file(table, csv_path, tmp_path, counts, threads):
    recipe = fp.Recipe(fp.Impute("x", strategy="median"))
    recipe.clean(csv_path, tmp_path / "clean.parquet", threads=threads, memory="64GB")
    expected = table.with_columns(pl.col("x").fill_null(pl.col("x").median()))
    assert_frame_equal(pl.read_parquet(tmp_path / "clean.parquet"), expected, rel_tol=1e-12)
    assert len(counts.tasks_by_pass) == 3
    assert all(0.9 * threads <= count <= 2 * threads for count in counts.tasks_by_pass.values())
    file_bytes = csv_path.stat().st_size
    assert counts.worker_bytes >= file_bytes - 100  # All but the header.
    # The driver reads the sample, and 32 KiB at each partition boundary to find a row end.
    assert counts.driver_bytes <= (1 << 19) + threads * (1 << 15)


@pytest.mark.parametrize(("threads", "expected_mib"), [(2, 36), (16, 36), (64, 13)])
def test_partitions_of_a_large_file_shrink_with_the_thread_count(threads, expected_mib):
    schema = pl.Schema({f"x{index}": pl.Float64 for index in range(12)})
    run_budget = budget.Budget.from_memory("64GB", threads)
    partition_bytes = run_budget.get_partition_bytes(schema, source_bytes=813 * budget.MB)
    assert partition_bytes // budget.MB == expected_mib


@pytest.mark.parametrize("row_group_size", [ROW_COUNT, 250_001])
def test_workers_decode_large_row_groups_in_slices(tmp_path, counts, monkeypatch, row_group_size):
    table = pl.DataFrame({"count": np.arange(ROW_COUNT) // 1000, "x": np.arange(ROW_COUNT) // 9000})
    table.write_parquet(path := tmp_path / "table.parquet", row_group_size=row_group_size)
    monkeypatch.setattr(budget, "_MAX_PARTITION_BYTES", 1 << 19)
    monkeypatch.delattr(ArrowDecoder, "stream_row_group")  # It would decode on the driver.
    result = fp.Recipe(fp.Filter("count > 0")).clean(path, tmp_path / "clean.parquet", threads=16)
    assert_frame_equal(result.data.collect(), table[1000:])
    assert counts.tasks_by_pass["write"] >= 16
