"""Quantiles of groups that exceed a bucket are exact, and their work is linear in the rows."""

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.memory.budget import Budget
from fastprep.engine.operators import aggregate
from fastprep.io.read import ReadOptions
from fastprep.runtime.job import Job
from fastprep.runtime.options import RunOptions
from fastprep.stats import Quantiles
from fastprep.testing import assert_frames_close

# A bucket holds 512 values.
SMALL_BUDGET = Budget(
    partition_bytes=1 << 16, bucket_bytes=1 << 14, cache_bytes=0, result_bytes=1 << 24, threads=2
)
FRACTIONS = [0, 0.25, 0.5, 0.9, 1]


def compute_statistic(data, statistic, memory):
    with Job(RunOptions(memory)) as job:
        return job.run(
            job.open_source(data, ReadOptions()),
            lambda table: aggregate.compute_statistics(table, statistic),
        )


@pytest.fixture(params=[0, 16], ids=["jointly", "separately"])
def data(request, monkeypatch):
    monkeypatch.setattr("fastprep.stats.quantiles._MAX_SEPARATE_GROUPS", request.param)
    random, row_count = np.random.default_rng(0), 9000
    values = random.choice([np.nan, np.inf, 0.0, -0.0, 1.0], row_count)
    values = np.where(random.random(row_count) < 0.6, random.normal(size=row_count), values)
    groups = random.choice(6, row_count, p=[0.4, 0.3, 0.25, 0.03, 0.01, 0.01])
    return pl.DataFrame({"group": pl.Series(groups).replace(1, None), "value": values})


def test_quantiles_match_numpy(data):
    statistic = Quantiles(pl.col("value"), FRACTIONS, pl.col("group"))
    actual = compute_statistic(data, statistic, SMALL_BUDGET)
    assert actual["key"].to_list() == [None, 0, 2, 3, 4, 5]
    for key, *quantiles in actual.rows():
        values = data.filter(pl.col("group").eq_missing(key))["value"].to_numpy()
        assert quantiles == pytest.approx(np.quantile(values[np.isfinite(values)], FRACTIONS))


INTEGERS = (pl.col("value") * 1000).cast(pl.Int64, strict=False)


@pytest.mark.parametrize(
    ("value", "key", "lower"),
    [
        (INTEGERS + 2**62, pl.col("group").cast(pl.String), True),
        (INTEGERS.cast(pl.Int128) + 2**100, pl.col("group") > 0, True),
        (INTEGERS.cast(pl.Date), pl.struct("group"), True),
        (INTEGERS.cast(pl.Decimal(12, 2)), pl.concat_list("group"), False),
        (pl.col("value").cast(pl.Float32), pl.col("group").cast(pl.Float64), False),
        (
            pl.col("value"),
            pl.col("group").replace_strict({}, default=None, return_dtype=pl.Int8),
            False,
        ),
    ],
)
def test_result_is_independent_of_the_memory_budget(data, value, key, lower):
    statistic = Quantiles(value, FRACTIONS, key, lower)
    assert_frames_close(
        compute_statistic(data, statistic, SMALL_BUDGET), compute_statistic(data, statistic, None)
    )


def test_work_per_row_is_independent_of_the_group_count(monkeypatch):
    scan, input_counts = aggregate._scan, []

    def record_scan(table, folds, batch_count):
        input_counts.append(sum(len(fold.inputs) for fold in folds))
        return scan(table, folds, batch_count)

    monkeypatch.setattr(aggregate, "_scan", record_scan)
    counts_by_size = {}
    for group_count in (25, 100):
        indices = np.arange(group_count * 1001)
        data = pl.DataFrame({"group": indices % group_count, "value": indices / 1})
        statistic = Quantiles(pl.col("value"), [0.5], pl.col("group"))
        actual = compute_statistic(data, statistic, SMALL_BUDGET)
        assert actual["q0"].to_list() == [500 * group_count + key for key in range(group_count)]
        counts_by_size[group_count] = input_counts.copy()
        input_counts.clear()
    # One entry for each pass: the number of columns that it evaluates on every row.
    assert counts_by_size[100] == counts_by_size[25] == [2, 4, 2]


def test_impute_fills_with_the_median_of_each_large_group(data):
    data = data.filter(~pl.col("value").is_infinite())
    recipe = fp.Recipe(fp.Impute("value", strategy="median", by="group"))
    frame = data.to_pandas()
    expected = frame["value"].fillna(
        frame.groupby("group", dropna=False)["value"].transform("median")
    )
    actual = recipe.clean(data, memory=SMALL_BUDGET).data["value"]
    assert actual.to_list() == pytest.approx(expected.tolist())
