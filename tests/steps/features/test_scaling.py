"""Tests of `Scale`, `Power` and `Bin`."""

import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import preprocessing

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "skewed": rng.lognormal(3, 0.8, 200),
        "signed": rng.gamma(2, 3, 200) - 4,
        "negative": -rng.lognormal(0, 1, 200),
        "whole": rng.integers(0, 50, 200),
    }
).with_columns(pl.when(pl.int_range(200) % 17 > 0).then("skewed"))


def clean_values(step, values):
    result = fp.Recipe(step).clean(pl.DataFrame({"x": values}))
    return result.data["x"].to_list(), " ".join(result.report.notices)


class TestScale(StepContract):
    step, data = fp.Scale(method="robust", suffix="_z"), TABLE


class TestPower(StepContract):
    step, data = fp.Power(), TABLE


class TestBin(StepContract):
    step, data = fp.Bin(bins=4), TABLE


class TestBinWithIntervals(StepContract):
    step, data = fp.Bin("skewed", method="width", bins=20, labels=True), TABLE


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (fp.Scale(), preprocessing.StandardScaler()),
        (fp.Scale(range=(-2, 5)), preprocessing.MinMaxScaler((-2, 5))),
        (fp.Scale(method="robust"), preprocessing.RobustScaler()),
        (fp.Scale(method="maxabs"), preprocessing.MaxAbsScaler()),
        (fp.Power(), preprocessing.PowerTransformer()),
        (fp.Power(standardize=False), preprocessing.PowerTransformer(standardize=False)),
    ],
    ids=repr,
)
def test_matches_scikit_learn_and_inverts(step, reference):
    fitted = fp.Recipe(step).fit(TABLE)
    new_data = pl.concat([TABLE, TABLE.select(pl.all() * -1)])
    actual = fitted.transform(new_data)
    expected = reference.fit(TABLE.to_numpy()).transform(new_data.to_numpy())
    assert_allclose(actual.to_numpy(), expected, rtol=1e-5, atol=1e-6)
    assert_allclose(fitted.inverse_transform(actual).to_numpy(), new_data.to_numpy(), atol=1e-8)


def test_inverse_transform_accepts_subset_of_columns():
    fitted = fp.Recipe(fp.Scale(suffix="_z")).fit(pl.DataFrame({"a": [10, 30], "b": [1, 2]}))
    assert fitted.inverse_transform({"a_z": 2.0}) == {"a": 40.0}
    assert fitted.inverse_transform({"a": 10, "a_z": -1.0}) == {"a": 10}


def test_infinity_is_excluded_from_statistics():
    values, notices = clean_values(fp.Scale(), [10.0, 30.0, math.inf])
    assert values == [-1, 1, math.inf]
    assert "infinite" in notices
    assert clean_values(fp.Power(), [1.0, 2.0, 90.0, math.inf])[0][-1] == math.inf


@pytest.mark.parametrize(
    "step",
    [
        fp.Power(),
        *(fp.Scale(method=method) for method in ("standard", "minmax", "robust", "maxabs")),
    ],
)
def test_constant_column_becomes_zero(step):
    assert clean_values(step, [0.1, 0.1, 0.1])[0] == [0, 0, 0]


@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
def test_scaling_handles_overflow_and_underflow_of_squares(magnitude):
    assert clean_values(fp.Scale(), [magnitude, 3 * magnitude])[0] == pytest.approx([-1, 1])


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize(
    "values", [[88100, 88090, 88095, 88099, 87400], [88100, 88090, 88095, 88099, 88800]]
)
def test_power_transform_stays_finite_and_strictly_increasing(method, values):
    fitted = fp.Recipe(fp.Power(method=method)).fit(pl.DataFrame({"x": values}))
    actual = fitted.transform(pl.DataFrame({"x": sorted([*values, 90000])}))["x"].to_numpy()
    assert np.isfinite(actual).all()
    assert (np.diff(actual) > 0).all()


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_partitioned_fit_finds_maximum_likelihood_power(method):
    values = rng.gamma(3, 2, 70_000) - (method == "yeo-johnson") * 3
    data = pl.DataFrame({"x": values})
    result = fp.Recipe(fp.Power(method=method)).clean(
        data, memory=create_partitioned_budget(data, 3)
    )
    expected, power = (stats.boxcox if method == "box-cox" else stats.yeojohnson)(values)
    assert result.fitted.learned[0].state["curves"]["x"]["power"] == pytest.approx(power, abs=1e-6)
    assert_allclose(result.data["x"], stats.zscore(expected), atol=1e-5)


def test_box_cox_error_quotes_non_positive_value():
    with pytest.raises(fp.DataError, match=r"x = 0 is not above 0.*yeo-johnson"):
        clean_values(fp.Power(method="box-cox"), [3, 0, 5])


@pytest.mark.parametrize("bins", [3, 19])
@pytest.mark.parametrize(("method", "strategy"), [("quantile", "quantile"), ("width", "uniform")])
def test_bins_agree_with_scikit_learn(method, strategy, bins):
    data = TABLE.drop_nulls().drop("whole")
    reference = preprocessing.KBinsDiscretizer(
        bins, encode="ordinal", strategy=strategy, quantile_method="linear"
    )
    reference.fit(data.to_numpy())
    fitted, new_data = fp.Recipe(fp.Bin(method=method, bins=bins)).fit(data), data * 1.5
    expected = reference.transform(new_data.to_numpy())
    assert_allclose(fitted.transform(new_data).to_numpy(), expected)
    midpoints = fitted.inverse_transform(fitted.transform(new_data)).to_numpy()
    assert_allclose(midpoints, reference.inverse_transform(expected))


def test_repeated_edges_are_merged():
    values, notices = clean_values(fp.Bin(bins=4), [0, 0, 0, 0, 0, 0, 4, 9])
    assert values == [0, 0, 0, 0, 0, 0, 1, 1]
    assert "2 bins, not 4" in notices


def test_explicit_edges_assign_expected_bins():
    ages = [0.0, 18.0, 65.0, math.nan]
    assert clean_values(fp.Bin(edges=[0, 18, 65]), ages)[0] == [0, 1, 1, None]
    intervals = clean_values(fp.Bin(edges=[0, 18, 65], closed="right", labels=True), ages)[0]
    assert intervals == ["[0, 18]", "[0, 18]", "(18, 65]", None]
    assert clean_values(fp.Bin(edges=[18], labels=["a", "b"]), ages)[0] == ["a", "b", "b", None]
    assert clean_values(fp.Bin(edges=[0, 0.7, 1]), pl.Series([0.7], dtype=pl.Float32))[0] == [1]


def test_policies_for_value_outside_explicit_edges():
    with pytest.raises(fp.DataError, match="x = 70 is outside the edges, 0 to 65"):
        clean_values(fp.Bin(edges=[0, 18, 65]), [5, 70])
    for outside, expected in (("null", [0, None]), ("nearest", [0, 1]), ("reject", [0])):
        assert clean_values(fp.Bin(edges=[0, 18, 65], outside=outside), [5, 70])[0] == expected
