import datetime as dt
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import fastprep as fp
from fastprep.testing import StepContract, create_partitioned_budget

rng = np.random.default_rng(0)


def build_frame_with_nulls(rows, width, null_fraction):
    values = rng.normal(size=(rows, width)) @ rng.normal(size=(width, width)) + 50
    return np.where(rng.random(values.shape) < null_fraction, np.nan, values)


TABLE = pl.DataFrame(build_frame_with_nulls(80, 3, 0.15), list("abc"))
SERIES = pl.DataFrame(build_frame_with_nulls(120, 2, 0.6), ["a", "b"]).with_columns(
    shop=rng.integers(0, 3, 120), day=rng.choice(1000, 120, replace=False)
)


class TestForward(StepContract):
    step, data = fp.Impute(strategy="forward", by="shop", order_by="day"), SERIES


class TestLinear(StepContract):
    step, data = fp.Impute(strategy="linear", limit=2), SERIES


class TestKnn(StepContract):
    step, data = fp.Impute(strategy="knn", indicator=True), TABLE


class TestIterative(StepContract):
    step, data = fp.Impute(strategy="iterative"), TABLE


class TestKnnOutliers(StepContract):
    step, data = fp.Outliers(method="knn", threshold=1), TABLE


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize(("by", "order"), [((), ()), ("shop", ()), ((), "day"), ("shop", "day")])
@pytest.mark.parametrize("strategy", ["forward", "backward", "linear"])
def test_ordered_fills_agree_with_pandas(strategy, by, order, limit):
    def fill(values):
        if strategy == "linear":
            method = "index" if order else "linear"
            return values.interpolate(method, limit=limit, limit_area="inside")
        return values.ffill(limit=limit) if strategy == "forward" else values.bfill(limit=limit)

    frame = SERIES.to_pandas().set_index("day")
    frame = frame.sort_index() if order else frame
    expected = frame.groupby(by)[["a", "b"]].transform(fill) if by else fill(frame[["a", "b"]])
    recipe = fp.Recipe(fp.Impute(["a", "b"], strategy=strategy, by=by, order_by=order, limit=limit))
    for memory in (None, create_partitioned_budget(SERIES, 9, spill=True)):
        actual = recipe.clean(SERIES, memory=memory).data.select("a", "b")
        assert_allclose(actual.to_numpy(), expected.loc[SERIES["day"].to_list()])


def test_linear_interpolates_by_date_and_skips_null_dates():
    days = [dt.date(2030, 1, day) if day else None for day in (5, 1, 0, 2, 0)]
    data = pl.DataFrame({"x": [9, 1, 7, None, None], "day": days})
    for strategy, fill in (("linear", 3), ("forward", 1), ("backward", 9)):
        result = fp.Recipe(fp.Impute(strategy=strategy, order_by="day")).clean(data)
        assert result.data["x"].to_list() == [9, 1, 7, fill, None]
        assert result.report.steps[0].cells_changed == 1


def test_text_that_would_sort_wrongly_is_refused_as_an_order():
    data = pl.DataFrame({"x": [1, None], "day": ["10/1/30", "9/1/30"]})
    with pytest.raises(fp.DataError, match="would sort alphabetically"):
        fp.Recipe(fp.Impute(strategy="forward", order_by="day")).clean(data)


@pytest.mark.parametrize(
    ("rows", "width", "null_fraction"),
    [(4, 3, 0.2), (1500, 4, 0.15), (300, 3, 0.6), (200, 40, 0.3)],
)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_agrees_with_scikit_learn(rows, width, null_fraction, weights):
    values, new = (
        build_frame_with_nulls(rows, width, null_fraction),
        build_frame_with_nulls(50, width, null_fraction),
    )
    reference = KNNImputer(weights=weights)
    result = fp.Recipe(fp.Impute(strategy="knn", weights=weights)).clean(pl.DataFrame(values))
    assert_allclose(result.data.to_numpy(), reference.fit_transform(values), rtol=1e-6)
    actual = result.fitted.transform(pl.DataFrame(new)).to_numpy()
    assert_allclose(actual, reference.transform(new), rtol=1e-6)


def test_knn_standardizes_features():
    values = TABLE.to_numpy() * [1, 1000, 0.01]
    scaler = StandardScaler()
    expected = scaler.inverse_transform(KNNImputer().fit_transform(scaler.fit_transform(values)))
    actual = fp.Recipe(fp.Impute(strategy="knn", standardize=True)).clean(pl.DataFrame(values))
    assert_allclose(actual.data.to_numpy(), expected)


def test_knn_breaks_ties_by_row_order():
    data = pl.DataFrame({"x": [None, *range(500)], "same": [1e9] * 501})
    assert fp.Recipe(fp.Impute("x", strategy="knn")).clean(data).data["x"][0] == 2


@pytest.mark.parametrize(("rows", "width"), [(400, 5), (30, 2), (50, 1)])
def test_iterative_agrees_with_scikit_learn(rows, width, recwarn):
    values, new = build_frame_with_nulls(rows, width, 0.2), build_frame_with_nulls(20, width, 0.4)
    reference = IterativeImputer()
    result = fp.Recipe(fp.Impute(strategy="iterative")).clean(pl.DataFrame(values))
    assert_allclose(result.data.to_numpy(), reference.fit_transform(values), rtol=1e-7)
    actual = result.fitted.transform(pl.DataFrame(new)).to_numpy()
    assert_allclose(actual, reference.transform(new), rtol=1e-7)


@pytest.mark.parametrize("strategy", ["knn", "iterative", "linear"])
def test_infinity_is_kept_and_never_used_as_a_fill(strategy):
    data = pl.DataFrame({"x": [1.0, math.inf, None, 4.0], "z": [1, 2, 3, 4]})
    values = fp.Recipe(fp.Impute(strategy=strategy)).clean(data).data["x"]
    assert values[1] == math.inf
    assert 1 < values[2] < 4


@pytest.mark.parametrize("strategy", ["knn", "iterative"])
def test_target_is_not_a_predictor(strategy):
    with pytest.raises(fp.UsageError, match="leak"):
        fp.Recipe(fp.Impute("a", strategy=strategy, using="c"), target="c").fit(TABLE)
    fitted = fp.Recipe(fp.Impute("a", strategy=strategy), target="c").fit(TABLE)
    assert fitted.learned[0].state["using"] == ["a", "b"]


@pytest.mark.parametrize(
    "step", [fp.Impute(strategy="knn", max_rows=79), fp.Outliers(method="knn", max_rows=79)]
)
def test_knn_reports_stored_rows_and_enforces_max_rows(step, tmp_path):
    with pytest.raises(fp.UsageError, match="max_rows"):
        fp.Recipe(step).fit(TABLE)
    fitted = fp.Recipe(step).fit(TABLE.head(79))
    with pytest.warns(fp.FastprepNotice, match="holds training rows"):
        fitted.save(tmp_path / "fitted.json")


def test_option_of_another_strategy_is_refused():
    with pytest.raises(fp.UsageError, match="`limit` goes with the strategy 'forward'"):
        fp.Impute(strategy="mean", limit=2)


def test_knn_outliers_agree_with_scikit_learn():
    points = rng.standard_t(3, (400, 3)) * [1, 100, 0.01]
    scaled = StandardScaler().fit_transform(points)
    distances = NearestNeighbors().fit(scaled).kneighbors()[0][:, -1]
    low, high = np.quantile(distances, [0.25, 0.75])
    expected = (distances > high + 3 * (high - low)).tolist()
    data = pl.DataFrame(points)
    result = fp.Recipe(fp.Outliers(method="knn", action="flag")).clean(data)
    assert any(expected)
    assert result.data["knn_outlier"].to_list() == expected
    assert result.fitted.transform(data)["knn_outlier"].to_list() == expected


def test_knn_detects_a_multivariate_outlier():
    x = rng.random(200)
    data = pl.DataFrame({"a": [0.1, None, math.inf, *x], "b": [0.9, 0.5, None, *x]})
    result = fp.Recipe(fp.Outliers(method="knn", threshold=10)).clean(data, rejects=True)
    assert result.rejects["_row"].to_list() == [1, 3]
    assert "distance to neighbour 5" in result.rejects["_reason"][0]


def test_knn_agrees_with_a_plain_search_despite_ties_and_outliers():
    values = rng.integers(0, 3, (700, 4)) * rng.choice([1, 1e9], (700, 4), p=[0.99, 0.01])
    values[rng.random(values.shape) < 0.2] = np.nan
    expected = values.copy()
    for row, column in np.argwhere(np.isnan(values)):
        squares = np.ma.masked_invalid(np.square(values - values[row])).mean(axis=1).filled(np.inf)
        squares[np.isnan(values[:, column])] = np.inf
        nearest = [at for at in np.argsort(squares, kind="stable")[:5] if squares[at] < np.inf]
        expected[row, column] = np.nanmean(values[nearest or slice(None), column])
    actual = fp.Recipe(fp.Impute(strategy="knn")).clean(pl.DataFrame(values)).data
    assert_allclose(actual.to_numpy(), expected)


@pytest.mark.parametrize(
    "step",
    [fp.Impute(strategy="knn"), fp.Outliers(method="knn"), fp.Cluster(), fp.SelectFeatures()],
    ids=repr,
)
def test_value_too_large_to_square_is_refused(step):
    data = TABLE.fill_nan(1).with_columns(pl.col("b") * 1e300)
    with pytest.raises(fp.DataError, match=r"'b'.*too large to square"):
        fp.Recipe(step, target="c").fit(data)


def test_undeclared_id_is_not_a_predictor():
    table = pl.DataFrame({"user_id": [1, 900, 2], "cm": [150, 190, 189], "kg": [50.0, 90.0, None]})
    result = fp.Recipe(fp.Impute(strategy="knn", k=1)).clean(table)
    assert (result.data["kg"][2], result.data["user_id"].dtype) == (90, pl.Int64)
    assert "'user_id'" in result.report.notices[0]
    named = fp.Impute("kg", strategy="knn", k=1, using="user_id")
    assert fp.Recipe(named).clean(table).data["kg"][2] == 50
