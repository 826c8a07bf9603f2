"""`split(time=)` never puts equal times in different parts."""

from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import create_partitioned_budget

DAYS = [1, 1, 1, 2, 2, 2, 3, 3, 3, 3]


@pytest.mark.parametrize("identical", ["auto", "together", "free"])
@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.Float32, pl.Date, pl.Datetime("ns", "Asia/Tokyo"), pl.Decimal(9, 2)]
)
def test_equal_times_stay_together(dtype, identical):
    data = pl.DataFrame({"day": pl.Series(DAYS).cast(dtype), "index": range(10)})
    train, test = fp.split(data, time="day", identical=identical)
    assert (train["index"].to_list(), test["index"].to_list()) == ([0, 1, 2, 3, 4, 5], [6, 7, 8, 9])


@pytest.mark.parametrize("seed", range(20))
def test_boundaries_are_the_nearest_that_leave_no_part_empty(seed):
    random = np.random.default_rng(seed)
    day_count = random.integers(3, 7)
    counts = 1 + random.multinomial(100 - day_count, random.dirichlet([0.2] * day_count))
    data = pl.DataFrame({"day": random.permutation(np.repeat(np.arange(day_count), counts))})
    memory = create_partitioned_budget(data, 3, spill=True) if seed % 2 else None
    parts = fp.split(data, "60/20/20", time="day", memory=memory)
    assert all(earlier["day"].max() < later["day"].min() for earlier, later in pairwise(parts))
    expected = min(abs(a - 60) + abs(b - 80) for a, b in combinations(counts.cumsum()[:-1], 2))
    assert abs(parts[0].height - 60) + abs(parts[2].height - 20) == expected


@pytest.mark.parametrize(("days", "sizes"), [([5] * 10, "80/20"), ([1, 2] * 5, "60/20/20")])
def test_fewer_times_than_parts_is_an_error(days, sizes):
    with pytest.raises(fp.DataError) as caught:
        fp.split(pl.DataFrame({"day": days, "index": range(10)}), sizes, time="day")
    assert caught.value.code == "too_few_times"
    assert caught.value.fields["distinct_count"] == len(set(days))
