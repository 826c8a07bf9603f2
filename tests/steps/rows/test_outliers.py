import numpy as np
import polars as pl
import pytest
from scipy import stats

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

INF, NAN = float("inf"), float("nan")
PARCELS = pl.DataFrame(
    {
        "depot": list("aaaaaabbbbbb"),
        "kg": [1.0, 2.0, 3.0, 4.0, 90.0, None, 50.0, 51.0, 52.0, INF, NAN, 2.0],
        "items": [1, 2, 2, 3, 2, 400, 3, 1, None, 2, 3, 4],
    }
)


class TestDrop(StepContract):
    step = fp.Outliers()
    data = PARCELS


class TestFlagByMad(StepContract):
    step = fp.Outliers(method="mad", action="flag", by="depot")
    data = PARCELS


class TestClipByZscore(StepContract):
    step = fp.Outliers(method="zscore", threshold=1, action="clip", by="depot")
    data = PARCELS


class TestNullByQuantile(StepContract):
    step = fp.Outliers(method="quantile", threshold=(0.1, 0.8), action="null", suffix="_kept")
    data = PARCELS


def is_outlier(x, method):
    if method == "zscore":
        return abs(stats.zscore(x)) > 3
    if method == "mad":
        return abs(x - np.median(x)) > 3.5 * stats.median_abs_deviation(x, scale="normal")
    low, high = np.quantile(x, [0.25, 0.75] if method == "iqr" else [0.01, 0.99])
    reach = 1.5 * (high - low) if method == "iqr" else 0
    return (x < low - reach) | (x > high + reach)


@pytest.mark.parametrize("method", ["iqr", "zscore", "mad", "quantile"])
@pytest.mark.parametrize("by", [(), "g"])
@pytest.mark.parametrize("spill", [False, True])
def test_agrees_with_scipy(method, by, spill):
    rng = np.random.default_rng(2)
    g = rng.choice(8, 3000, p=[0.79] + [0.03] * 7)
    x = rng.standard_t(2, 3000) * (g + 1)
    expected = is_outlier(x, method)
    for group in range(8) if by else ():
        expected[g == group] = is_outlier(x[g == group], method)
    data = pl.DataFrame({"g": g, "x": x})
    recipe = fp.Recipe(fp.Outliers("x", method=method, by=by, action="flag"))
    flags = recipe.clean(data, memory=create_partitioned_budget(data, 5, spill)).data["x_outlier"]
    assert flags.to_list() == expected.tolist()


@pytest.mark.parametrize(
    ("action", "expected"),
    [("clip", [7.0, -1.0]), ("median", [3.0, 3.0]), ("null", [None, None])],
)
def test_actions_use_the_frozen_bounds(action, expected):
    fitted = fp.Recipe(fp.Outliers(action=action)).fit(pl.DataFrame({"n": [1, 2, 3, 4, 90]}))
    assert fitted.transform(pl.DataFrame({"n": [8, -5, 7, None]}))["n"].to_list() == [
        *expected,
        7,
        None,
    ]


def test_reject_names_the_column_value_and_bound():
    data = pl.DataFrame({"kg": [1.0, 2.0, 3.0, 4.0, 90.0, -INF, NAN, None]})
    assert fp.Recipe(fp.Outliers()).clean(data, rejects=True).rejects["_reason"].to_list() == [
        "kg = 90.0 is above 7.0",
        "kg = -inf is below -1.0",
    ]


@pytest.mark.parametrize("method", ["iqr", "mad"])
def test_zero_spread_flags_no_outlier(method):
    result = fp.Recipe(fp.Outliers(method=method)).clean(pl.DataFrame({"x": [5.0] * 8 + [6, INF]}))
    assert result.data["x"].to_list() == [5] * 8 + [6]
    assert "no spread" in result.report.notices[0]


def test_constant_column_has_zero_spread_despite_rounding():
    data = pl.DataFrame({"x": [0.1] * 1000})
    fitted = fp.Recipe(fp.Outliers(method="zscore")).fit(
        data, memory=create_partitioned_budget(data, 7)
    )
    assert fitted.clean(pl.DataFrame({"x": [0.1, 0.2]})).data.height == 2


@pytest.mark.parametrize("partitions", range(1, 17))
def test_partitioning_does_not_change_outliers(partitions):
    data = pl.DataFrame({"x": [0.1] * 90 + [0.7] * 10})
    result = fp.Recipe(fp.Outliers(method="zscore")).clean(
        data, memory=create_partitioned_budget(data, partitions)
    )
    assert result.data.height == 100


def test_action_null_can_be_typed_in_yaml():
    assert fp.Recipe.from_yaml("steps: [{outliers: {action: null}}]").steps[0].action == "null"
