"""Wide tables are spilled and aggregated in blocks of columns, on fewer threads."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastprep as fp
from fastprep.core.frames import COLUMN_BLOCK_WIDTH
from fastprep.engine.memory.budget import Budget
from fastprep.engine.memory.store import DiskSpillTarget, PartitionStore
from fastprep.engine.operators import aggregate

COLUMN_COUNT = 600


@pytest.mark.parametrize("names", [None, [], ["x0"], ["x127", "x128", "*", ""], ["absent"]])
def test_spilled_block_loads_only_the_blocks_of_the_requested_columns(tmp_path, names):
    frame = pl.DataFrame(
        {f"x{index}": [index, None] for index in range(COLUMN_COUNT)}
        | {"*": ["a" * 20, None], "": pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"]))}
    )
    loaded = PartitionStore(0, DiskSpillTarget(lambda: tmp_path)).put(frame).load(names)
    requested = frame.columns if names is None else [name for name in names if name in frame]
    assert loaded.height == 2
    assert loaded.width <= COLUMN_BLOCK_WIDTH * len(requested)
    for name in requested:
        assert loaded[name].dtype == frame[name].dtype
        assert loaded[name].to_list() == frame[name].to_list()


def test_spilled_medians_match_numpy_and_read_each_column_once(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    values = random.normal(size=(200, COLUMN_COUNT)).round(3)
    values[random.random(values.shape) < 0.1] = np.nan
    pl.DataFrame(values).fill_nan(None).write_csv(tmp_path / "wide.csv")
    scan_counts, scan = Counter(), aggregate._scan

    def count_scans(table, folds, batch_count):
        scan_counts.update(str(value) for fold in folds for value in fold.inputs.values())
        return scan(table, folds, batch_count)

    monkeypatch.setattr(aggregate, "_scan", count_scans)
    budget = Budget(300_000, 150_000, 0, 1 << 30, threads=1)
    result = fp.Recipe(fp.Impute(strategy="median")).clean(tmp_path / "wide.csv", memory=budget)
    expected = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)
    assert_frame_equal(result.data, pl.DataFrame(expected), rel_tol=1e-12)
    assert list(scan_counts.values()) == [1] * COLUMN_COUNT


def test_thread_count_falls_gradually_with_the_column_count():
    budget = Budget.from_memory("2GiB", threads=16)
    budgets = [budget.adapt_to_columns(count) for count in (1000, 1500, 2500, 5000, 50_000)]
    assert [adapted.threads for adapted in budgets] == [16, 13, 7, 3, 1]
    for adapted in budgets:
        assert adapted.threads * adapted.bucket_bytes <= budget.threads * budget.bucket_bytes
        assert adapted.threads * adapted.partition_bytes <= budget.threads * budget.partition_bytes
