"""Tests of steps on extreme magnitudes, nanosecond precision and mixed value types."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import fastprep as fp

pytestmark = pytest.mark.filterwarnings("ignore::fastprep.errors.FastprepNotice")


def write_csv(directory, values):
    path = directory / "in.csv"
    path.write_text("a,k\n" + "".join(f"{value},1\n" for value in values))
    return path


@pytest.mark.parametrize(
    ("values", "type_name", "expected"),
    [
        (["true", "False", "NA"], "int", [1, 0, None]),
        (["true", "false"], "float", [1.0, 0.0]),
        (["true", "false"], "decimal", [1, 0]),
        (["2024-01-02 03:04:05", "NA"], "time", [dt.time(3, 4, 5), None]),
        (["01/02/2024 3:04 PM"], "time", [dt.time(15, 4)]),
        (["2024-01-02T03:04:05+01:00"], "time", [dt.time(3, 4, 5)]),
        (["1", "NA", "10"], "category", ["1", None, "10"]),
        (["1.10", "NA", "1.1"], "category", ["1.10", None, "1.1"]),
        (["EU", "NA"], "category", ["EU", "NA"]),
        (["1", "NA"], "text", ["1", "NA"]),
    ],
)
def test_cast_of_csv_text_matches_cast_of_typed_values(tmp_path, values, type_name, expected):
    result = fp.Recipe(fp.Cast({"a": type_name})).clean(write_csv(tmp_path, values))
    assert result.data["a"].to_list() == expected


def test_boolean_among_integers_fails_cast(tmp_path):
    with pytest.raises(fp.DataError, match="'true'"):
        fp.Recipe(fp.Cast({"a": "int"})).clean(write_csv(tmp_path, ["5", "7", "true"]))


@pytest.mark.parametrize("type_name", ["category", "text"])
@pytest.mark.parametrize(
    ("values", "value"),
    [
        (["2", "1", ""], 2.0),
        (["2.0", "1.0", ""], 2.0),
        (["2.0", "1.0", ""], 2),
        (["2.50", "1.25"], 2.5),
        (["2", "x", "y"], 2.0),
        (["True", "False"], True),
        (["FALSE", "TRUE"], False),
        (["25/01/2024", "26/01/2024"], dt.date(2024, 1, 25)),
    ],
)
def test_typed_value_matches_category_fitted_from_text(tmp_path, values, value, type_name):
    fitted = fp.Recipe(fp.Cast({"a": type_name}), fp.OneHot("a")).fit(write_csv(tmp_path, values))
    fitted.save(tmp_path / "fitted.json")
    fitted = fp.Fitted.load(tmp_path / "fitted.json")
    expected = fitted.transform({"a": values[0], "k": 1})
    assert sum(expected.values()) == 2
    assert fitted.transform({"a": value, "k": 1}) == expected
    assert fitted.transform(pl.DataFrame({"a": [value], "k": [1]})).row(0, named=True) == expected


def test_knn_outliers_do_not_depend_on_the_unit():
    values = np.append(np.random.default_rng(0).normal(size=40), 50)
    recipe = fp.Recipe(fp.Outliers(method="knn", action="flag"))
    unscaled, tiny = (recipe.clean(pl.DataFrame({"a": values * unit})).data for unit in (1, 1e-300))
    assert tiny["knn_outlier"].to_list() == unscaled["knn_outlier"].to_list()
    assert tiny["knn_outlier"][-1]


@pytest.mark.parametrize(
    "dtype", [pl.Datetime("ns"), pl.Datetime("ns", "Asia/Tokyo"), pl.Duration("ns"), pl.Time]
)
@pytest.mark.parametrize("strategy", ["auto", "mode", "median"])
@pytest.mark.parametrize("by", [(), "g"])
@pytest.mark.parametrize("nanoseconds", [10**12 + 7, 10**12])
def test_imputed_value_keeps_nanosecond_precision(dtype, strategy, by, nanoseconds):
    values = pl.Series([nanoseconds, nanoseconds, None, None]).cast(dtype)
    raw = pl.DataFrame({"a": values, "g": list("xxxy")})
    filled = fp.Recipe(fp.Impute("a", strategy=strategy, by=by)).clean(raw).data["a"]
    assert (filled.dtype, filled.to_physical().to_list()) == (dtype, [nanoseconds] * 4)


def test_constant_outside_nanosecond_range_raises():
    raw = pl.DataFrame({"a": pl.Series([1, None]).cast(pl.Datetime("ns"))})
    with pytest.raises(fp.UsageError, match="can't hold"):
        fp.Recipe(fp.Impute("a", value="9999-12-31")).clean(raw)


def test_integer_matches_zero_padded_category(tmp_path):
    fitted = fp.Recipe(fp.Cast({"a": "category"})).fit(write_csv(tmp_path, ["007", "012"]))
    assert fitted.transform({"a": 7, "k": 1})["a"] == "007"


HUGE_FLOATS, TINY_FLOATS = [1e308, -1e308, 1.5e308], [1e-200, 2e-200, 3e-200]
ADJACENT_LARGE_INTEGERS = [2**60 + offset for offset in (1, 2, 3, 4, 90)]


@pytest.mark.parametrize(
    ("step", "values"),
    [
        (fp.Power(), HUGE_FLOATS),
        (fp.Power(), TINY_FLOATS),
        (fp.Scale(method="minmax"), HUGE_FLOATS),
        (fp.Scale(method="robust"), HUGE_FLOATS),
        (fp.PCA(standardize=True), TINY_FLOATS),
        (fp.Scale(), ADJACENT_LARGE_INTEGERS),
        (fp.Scale(method="minmax"), ADJACENT_LARGE_INTEGERS),
        (fp.Outliers(), ADJACENT_LARGE_INTEGERS),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_beyond_float_range_or_precision_raise(step, values):
    with pytest.raises(fp.DataError, match=r"'a' ranges from .* floating-point"):
        fp.Recipe(step).clean(pl.DataFrame({"a": values}))


@pytest.mark.parametrize(
    "step",
    [fp.Math("x", "abs"), fp.Math("x", "round", decimals=-1), fp.Lag("x", method="difference")],
)
def test_int128_overflow_raises(step):
    data = pl.DataFrame({"x": pl.Series([-(2**127), 2**127 - 1], dtype=pl.Int128)})
    with pytest.raises(fp.DataError, match=r"128.bit"):
        fp.Recipe(step).clean(data)


def test_equal_width_bins_handle_full_float_range():
    data = pl.DataFrame({"x": [-1e308, -1.0, 1.0, 1e308]})
    binned = fp.Recipe(fp.Bin(method="width", bins=2)).clean(data).data
    assert binned["x"].to_list() == [0, 0, 1, 1]


def test_binning_integers_beyond_float_precision_raises():
    with pytest.raises(fp.DataError, check=lambda error: error.code == "insufficient_precision"):
        fp.Recipe(fp.Bin(bins=2)).clean(pl.DataFrame({"x": [2**62 + n for n in range(4)]}))


def test_sentinel_outside_float32_range_does_not_match_infinity():
    data = pl.DataFrame({"x": pl.Series([0.1, float("inf")], dtype=pl.Float32)})
    marked = fp.Recipe(fp.MarkMissing("x", [0.1, 1e300])).clean(data).data
    assert marked["x"].to_list() == [None, float("inf")]
