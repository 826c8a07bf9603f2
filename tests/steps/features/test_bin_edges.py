"""Values that lie on a bin edge, and ties among quantile edges."""

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import create_partitioned_budget


def bin_values(values, dtype=None, **options):
    data = pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
    result = fp.Recipe(fp.Bin(**options)).clean(data, memory=create_partitioned_budget(data, 2))
    assert fp.Fitted.from_json(result.fitted.to_json()).transform(data).equals(result.data)
    return result.data["x"].to_list()


def test_value_on_equal_width_edge_starts_its_bin():
    labels = bin_values([0, 0.2, 0.4, 0.6, 0.8, 1.0], pl.Float64, method="width", labels=True)
    assert labels == ["[0, 0.2)", "[0.2, 0.4)", "[0.4, 0.6)", "[0.6, 0.8)", "[0.8, 1]", "[0.8, 1]"]


@pytest.mark.parametrize("method", ["width", "quantile"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32], ids=str)
@pytest.mark.parametrize(("start", "bin_count"), [(0, 10), (-7, 25), (11, 49)])
def test_decimal_grid_has_one_value_per_bin(method, dtype, start, bin_count):
    values = [(start + index) / 10 for index in range(bin_count + 1)]
    options = {"method": method, "bins": bin_count}
    assert bin_values(values, dtype, **options) == [*range(bin_count), bin_count - 1]
    assert bin_values(values, dtype, closed="right", **options) == [0, *range(bin_count)]


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize(
    ("values", "bin_count", "expected"),
    [
        ([-1, -1, -1, 1, 1, 1], 3, [0, 0, 0, 1, 1, 1]),
        ([0] * 9 + [1], 4, [0] * 9 + [1]),
        ([0] + [1] * 9, 4, [0] + [1] * 9),
        ([0] * 20 + [3, 4, 5], 4, [0] * 20 + [1] * 3),
        ([1] + [5] * 20 + [9], 4, [0] + [1] * 20 + [2]),
        ([7, 7, 7], 3, [0, 0, 0]),
    ],
)
def test_tied_value_gets_its_own_quantile_bin(closed, values, bin_count, expected):
    assert bin_values(values, bins=bin_count, closed=closed) == expected


def test_tied_quantile_bins_have_distinct_labels():
    values = [-1, -1, -1, 1, 1, 1]
    assert bin_values(values, bins=3, labels=True)[2:4] == ["[-1, 1)", "[1, 1]"]
    assert bin_values(values, labels=["low", "middle", "high"])[2:4] == ["low", "high"]
