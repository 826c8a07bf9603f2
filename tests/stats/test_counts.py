from collections import Counter

import numpy as np
import polars as pl
import pytest

from fastprep.engine.operators.aggregate import compute_statistics
from fastprep.io.read import ReadOptions
from fastprep.runtime.job import Job
from fastprep.runtime.options import RunOptions
from fastprep.stats import Counts


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
def test_counts_of_nearly_unique_values_are_exact(dtype):
    numbers = np.random.default_rng(0).integers(0, 2_000_000, 30_000)
    values = pl.Series("value", numbers).scatter([5, 20_000], None).cast(dtype)
    expected = Counter(values.drop_nulls().to_list())
    with Job(RunOptions()) as job:
        actual = job.run(
            job.open_source(values.to_frame(), ReadOptions()),
            lambda table: compute_statistics(table, Counts(pl.col("value"))),
        )
    assert actual.distinct == len(expected) < actual.total == 29_998
    assert dict(actual.table.rows()) == expected
