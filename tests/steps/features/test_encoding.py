"""Tests of the one-hot, ordinal, frequency and target encoders."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing
from sklearn.model_selection import PredefinedSplit

import fastprep as fp
from fastprep.core.expressions import build_shuffle_key
from fastprep.testing import StepContract, assert_frames_close, create_partitioned_budget

rng = np.random.default_rng(0)
TOWNS = ["Ely", "Rye", "Diss", "Looe", None]
TABLE = pl.DataFrame(
    {
        "town": pl.Series(TOWNS).gather(rng.integers(0, 5, 120)),
        "plan": pl.Series(rng.choice(["a", "b", "c"], 120)).cast(pl.Categorical),
        "price": rng.normal(1e4, 3, 120),
        "sold": rng.choice(["no", "yes"], 120),
        "grade": rng.choice(["x", "y", "z"], 120),
    }
)
FEATURES = TABLE.select("town", "plan")
TRIPS = pl.DataFrame({"by": ["bus", "car", "tram"]})


class TestOneHot(StepContract):
    step, data = fp.OneHot(), TABLE


class TestOrdinal(StepContract):
    step, data = fp.Ordinal(["town", "plan"], order={"plan": ["c", "a", "b"]}), TABLE


class TestFrequencyEncode(StepContract):
    step, data = fp.FrequencyEncode(), TABLE


class TestTargetEncode(StepContract):
    step, data, target = fp.TargetEncode("town"), TABLE, "price"


class TestTargetEncodeForClasses(StepContract):
    step, data, target = fp.TargetEncode("town", suffix="_te"), TABLE, "grade"


@pytest.mark.parametrize("drop", [None, "first"])
def test_one_hot_agrees_with_scikit_learn(drop):
    reference = preprocessing.OneHotEncoder(drop=drop, sparse_output=False)
    expected = reference.fit_transform(FEATURES.to_numpy())
    actual = fp.Recipe(fp.OneHot(drop_first=bool(drop))).clean(FEATURES).data
    assert_allclose(actual.to_numpy(), expected)
    names = reference.get_feature_names_out(FEATURES.columns)
    assert actual.columns == [name.replace("None", "missing") for name in names]


@pytest.mark.parametrize("step", [fp.OneHot(), fp.OneHot(drop_first=True), fp.Ordinal()], ids=repr)
def test_inverse_transform_decodes_after_scaling(step):
    result = fp.Recipe(step, fp.Scale()).clean(FEATURES)
    assert_frames_close(result.fitted.inverse_transform(result.data), FEATURES)


def test_unseen_category_differs_from_dropped_first_category():
    new_data = pl.DataFrame({"by": ["bus", "ferry", None]})

    def encode_rows(**options):
        return fp.Recipe(fp.OneHot(**options)).fit(TRIPS).transform(new_data).rows()

    with pytest.raises(fp.DataError, match="by = ferry is not among the categories"):
        encode_rows(drop_first=True)
    with pytest.raises(fp.UsageError, match="all zeros mean the first category"):
        encode_rows(drop_first=True, unknown="zeros")
    assert encode_rows(drop_first=True, unknown="indicator") == [(0, 0, 0), (0, 0, 1), (0, 0, 1)]
    assert encode_rows(drop_first=True, unknown="null") == [(0, 0), (None, None), (None, None)]
    with pytest.warns(fp.FastprepNotice, match="not among the categories"):
        assert encode_rows() == [(1, 0, 0), (0, 0, 0), (0, 0, 0)]


def test_exceeding_max_levels_raises():
    with pytest.raises(fp.UsageError, match=r"1,001 categories.*max_levels"):
        fp.Recipe(fp.OneHot("n")).fit(pl.DataFrame({"n": range(1001)}))


def test_output_names_are_unique():
    data = pl.DataFrame({"a": ["b_c", "missing", None], "a_b": ["c"] * 3, "a_missing": [7] * 3})
    assert fp.Recipe(fp.OneHot()).clean(data).data.to_dict(as_series=False) == {
        "a_b_c": [1, 0, 0],
        "a_missing_2": [0, 1, 0],
        "a_missing_3": [0, 0, 1],
        "a_b_c_2": [1, 1, 1],
        "a_missing": [7, 7, 7],
    }


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([10, 9, 10], ["9", "10"]),
        ([2.0, 1.5, 2.0], ["1.5", "2"]),
        ([True, False, True], ["false", "true"]),
        ([dt.date(2030, 1, day) for day in (2, 1, 2)], ["2030-01-01", "2030-01-02"]),
        (pl.Series(["high", "low", "high"], dtype=pl.Enum(["low", "high"])), ["low", "high"]),
    ],
)
def test_categories_sort_in_the_order_of_their_type(values, names):
    data = pl.DataFrame({"x": values})
    assert fp.Recipe(fp.OneHot("x")).clean(data).data.columns == [f"x_{name}" for name in names]
    assert fp.Recipe(fp.Ordinal("x")).clean(data).data["x"].to_list() == [1, 0, 1]


def test_ordinal_agrees_with_scikit_learn():
    data = FEATURES.drop_nulls()
    actual = fp.Recipe(fp.Ordinal()).clean(data).data
    assert_allclose(
        actual.to_numpy(), preprocessing.OrdinalEncoder().fit_transform(data.to_numpy())
    )


def test_ordinal_unknown_category_policies():
    def encode_trips(**options):
        step = fp.Ordinal(order=["car", "bus"], **options)
        return fp.Recipe(step).clean(TRIPS).data["by"].to_list()

    with pytest.raises(fp.DataError, match="by = tram is not among the categories 'car', 'bus'"):
        encode_trips()
    assert encode_trips(unknown="null") == [1, 0, None]
    assert encode_trips(unknown="code") == [1, 0, -1]
    assert encode_trips(unknown="reject") == [1, 0]


@pytest.mark.parametrize("method", ["share", "count"])
def test_frequencies_agree_with_pandas(method):
    towns = TABLE["town"].to_pandas()
    fitted = fp.Recipe(fp.FrequencyEncode("town", method=method)).fit(FEATURES)
    expected = towns.map(towns.value_counts(normalize=method == "share"))
    assert_allclose(fitted.transform(FEATURES)["town"], expected)
    assert fitted.transform({"town": "Hay", "plan": "a"})["town"] == 0


@pytest.mark.parametrize("smoothing", ["auto", 0, 7.5])
@pytest.mark.parametrize("target", ["price", "sold", "grade"])
def test_target_encoding_agrees_with_scikit_learn(target, smoothing):
    data = FEATURES.with_columns(TABLE[target])
    result = fp.Recipe(fp.TargetEncode(smoothing=smoothing), target=target).clean(data)
    folds = pl.select(build_shuffle_key(0, pl.int_range(data.height)) % 5).to_series().to_numpy()
    reference = preprocessing.TargetEncoder(smooth=smoothing, cv=PredefinedSplit(folds))
    cross_fitted = reference.fit_transform(FEATURES.to_numpy(), TABLE[target].to_numpy())
    assert_allclose(result.data.drop(target).to_numpy(), cross_fitted, rtol=1e-10)
    actual = result.fitted.transform(FEATURES).to_numpy()
    assert_allclose(actual, reference.transform(FEATURES.to_numpy()), rtol=1e-10)


def test_target_encoding_gives_no_nulls():
    data = pl.DataFrame({"x": ["u", "u", "v", None], "y": [1, 0, 1, 0]})
    result = fp.Recipe(fp.TargetEncode(), target="y").clean(data)
    assert result.data["x"].is_finite().all(ignore_nulls=False)
    new_data = pl.DataFrame({"x": ["v", None, "w"]})
    assert result.fitted.transform(new_data)["x"].to_list() == [1, 0, 0.5]


def test_cross_fitting_excludes_target_of_encoded_row():
    recipe = fp.Recipe(fp.TargetEncode("town"), target="price")
    altered = TABLE.with_columns(TABLE["price"].clone().scatter(3, -5e4))
    encoded_values = [recipe.clean(data).data["town"][3] for data in (TABLE, altered)]
    assert encoded_values[0] == pytest.approx(encoded_values[1], rel=1e-10)


def test_rows_with_null_target_are_ignored_in_fit():
    data = pl.DataFrame({"x": ["u", "u", "v", "w"], "y": [1.0, None, 3.0, float("nan")]})
    fitted = fp.Recipe(fp.TargetEncode(smoothing=0), target="y").fit(data)
    assert fitted.transform(data)["x"].to_list() == [1, 1, 3, 2]


@pytest.mark.parametrize("step", [fp.Ordinal(), fp.FrequencyEncode(), fp.TargetEncode()], ids=repr)
def test_categories_exceeding_memory_limit_raise(step):
    data = pl.DataFrame({"y": range(1000)}).with_columns(code="c" + pl.col("y").cast(pl.String))
    memory = replace(create_partitioned_budget(data, 3, spill=True), result_bytes=60_000)
    with pytest.raises(fp.UsageError, match="leave out columns that are ids"):
        fp.Recipe(step, target="y").fit(data, memory=memory)


def test_one_hot_gives_notice_for_implicitly_selected_identifiers():
    table = pl.DataFrame({"name": [f"n {n}" for n in range(30)], "town": ["Ely", "Rye"] * 15})
    [notice] = fp.Recipe(fp.OneHot()).clean(table).report.notices
    assert "in 'name', which became 30 columns" in notice
    assert fp.Recipe(fp.OneHot("name")).clean(table).report.notices == []


@pytest.mark.parametrize("step_class", [fp.TargetEncode, fp.SelectFeatures])
def test_max_classes_sets_the_class_limit(step_class):
    table = pl.DataFrame({"x": range(303), "y": [f"c{n // 3}" for n in range(303)]})
    with pytest.raises(fp.DataError, check=lambda error: error.code == "too_many_classes"):
        fp.Recipe(step_class("x"), target="y").fit(table)
    assert fp.Recipe(step_class("x", max_classes=101), target="y").clean(table).data.height == 303


def test_target_means_exceeding_memory_limit_raise():
    data = pl.DataFrame({"user": range(2000), "y": [0, 1] * 1000})
    recipe = fp.Recipe(fp.TargetEncode("user", folds=50), target="y")
    with pytest.raises(fp.UsageError, match=r"2,000 categories.*ids"):
        recipe.fit(data, memory=replace(create_partitioned_budget(data, 1), result_bytes=1 << 20))


def test_unseen_category_notice_has_count_and_example():
    fitted = fp.Recipe(fp.OneHot()).fit(pl.DataFrame({"town": ["Ely", "Rye"]}))
    [notice] = fitted.clean(pl.DataFrame({"town": ["Ely", "Diss", "Hull"]})).report.notices
    assert "2 rows, such as 'Diss'" in notice
