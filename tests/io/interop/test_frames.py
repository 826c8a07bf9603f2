"""pandas and Arrow inputs keep their types, objects and index through a recipe."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import fastprep as fp

HALF_HOUR_OFFSET_TIMES = pd.to_datetime(["2020-01-01T00:00+05:30", None, "2020-06-01T12:00+05:30"])
PANDAS_ONLY_COLUMNS = {
    "uuid": [uuid.UUID(int=n) for n in range(3)],
    "period": pd.period_range("2020-01", periods=3, freq="M"),
    "interval": pd.interval_range(0, 3),
    "complex": [1j, 2j, 3 + 1j],
    "tuple": [(1, "a"), (2, "b"), (3, "c")],
    "dict": [{"n": 2**53 + 1}, {"n": 1}, {"m": 2}],
    "date": [dt.date(2020, 1, day) for day in (1, 2, 3)],
    "date and datetime": [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5), dt.date(2020, 1, 3)],
    "mixed": [1, "two", b"three"],
    "ordered": pd.Categorical([30, 10, 20], [30, 20, 10], ordered=True),
    "bins": pd.cut([1, 5, 9], 3),
    "offset": HALF_HOUR_OFFSET_TIMES.fillna(HALF_HOUR_OFFSET_TIMES[0]),
}


def clean_frame(frame, *steps, **roles):
    return fp.Recipe(*steps, **roles).clean(frame).data


@pytest.mark.parametrize("steps", [[], [fp.Scale("a")], [fp.Impute()], [fp.Dedupe()]])
def test_result_is_writable_and_shares_no_memory_with_the_input(steps):
    frame = pd.DataFrame(
        {
            "a": [0.0, 1.0],
            "b": [5, 6],
            "c": pd.array([1, 2], "Int64"),
            "d": pd.to_datetime(["2020-01-01", "2021-01-01"]),
            "e": pd.Categorical(["x", "y"]),
        }
    )
    original, result = frame.copy(), clean_frame(frame, *steps)
    expected = result.copy()
    for name in frame:
        result.loc[0, name] = result.loc[1, name]
    result.index.name = "other"
    assert_frame_equal(frame, original)
    result = clean_frame(frame, *steps)
    for name in frame:
        frame.loc[0, name] = frame.loc[1, name]
    assert_frame_equal(result, expected)


@pytest.mark.parametrize("kind", PANDAS_ONLY_COLUMNS)
def test_unchanged_columns_round_trip(kind):
    frame = pd.DataFrame({"a": PANDAS_ONLY_COLUMNS[kind], "k": [1.0, None, 2.0], "y": [0, 0, 1]})
    assert_frame_equal(clean_frame(frame), frame)
    assert_series_equal(clean_frame(frame, fp.Impute())["a"], frame["a"])
    assert_series_equal(clean_frame(frame, fp.Rename({"a": "b"}))["b"], frame["a"].rename("b"))
    result = fp.Recipe(fp.DropMissing("k")).clean(frame, rejects=True)
    assert_frame_equal(result.data, frame.drop(1))
    assert result.rejects["a"].tolist() == [frame["a"][1]]
    resampled = clean_frame(frame, fp.Resample(method="over"), target="y")
    assert_series_equal(resampled["a"], frame["a"].take([0, 1, 2, 2]).reset_index(drop=True))


def test_big_endian_numbers_are_numbers():
    frame = pd.DataFrame({"a": np.array([1, 3], ">i4"), "b": np.array([1, 3], ">i4")})
    result = clean_frame(frame, fp.Scale("a"))
    assert result.to_dict("list") == {"a": [-1.0, 1.0], "b": [1, 3]}


def test_reading_options_and_casts_count_as_changes():
    frame = pd.DataFrame({"a": [1, "two", "?"], "b": [1.0, -99.0, 2.0]})
    assert clean_frame(frame, fp.Cast({"a": "text"}))["a"].tolist() == ["1", "two", "?"]
    result = clean_frame(frame, read={"missing": ["?", "-99"]})
    assert result.isna().to_dict("list") == {"a": [False, False, True], "b": [False, True, False]}


def test_dates_beside_datetimes_keep_the_time():
    actual = fp.read(pd.DataFrame({"a": [dt.date(2020, 1, 1), None, dt.datetime(2020, 1, 1, 5)]}))
    assert actual["a"].to_list() == [dt.datetime(2020, 1, 1), None, dt.datetime(2020, 1, 1, 5)]


@pytest.mark.parametrize("other", [7, dt.datetime(2020, 1, 1, tzinfo=dt.UTC)])
def test_mixed_objects_are_not_coerced_to_the_first_type(other):
    values = [dt.datetime(2020, 1, 1, 5), other]
    actual = fp.read(pd.DataFrame({"a": pd.Series(values, dtype=object)}))
    assert actual["a"].to_list() == list(map(str, values))


def test_half_hour_utc_offset_round_trips(tmp_path):
    frame = pd.DataFrame({"a": HALF_HOUR_OFFSET_TIMES})
    assert_frame_equal(clean_frame(frame, fp.Impute("a", strategy="forward")), frame.ffill())
    table = pa.Table.from_pandas(frame)
    table = table.append_column("all", pa.ListArray.from_arrays([0, 1, 2, 3], table["a"].chunk(0)))
    assert clean_frame(table).equals(table)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    frame.to_feather(tmp_path / "a.arrow")
    for name in ("a.parquet", "a.arrow"):
        assert fp.read(tmp_path / name)["a"].to_list() == [
            HALF_HOUR_OFFSET_TIMES[0],
            None,
            HALF_HOUR_OFFSET_TIMES[2],
        ]


def test_categories_of_integers_are_categories():
    frame = pd.DataFrame({"a": pd.Categorical([1, 0, 2], [2, 1, 0], ordered=True), "b": [1, 2, 3]})
    assert_series_equal(clean_frame(frame, fp.Scale())["a"], frame["a"])
    codes = clean_frame(frame, fp.Ordinal("a"))["a"]
    assert codes.dtype.kind in "iu"
    assert codes.tolist() == frame["a"].cat.codes.tolist()
    text = clean_frame(frame, fp.Cast({"a": "text"}))["a"]
    assert text.dtype != "category"
    assert text.tolist() == ["1", "0", "2"]
    assert clean_frame(frame, fp.Cast({"a": "int"}))["a"].tolist() == [1, 0, 2]
    assert fp.Recipe(fp.Ordinal("a")).fit(frame).transform({"a": 0, "b": 1})["a"] == 2
    with_null = pd.DataFrame({"a": pd.Categorical([7, None, 7, 8])})
    assert_frame_equal(clean_frame(with_null, fp.Impute()), with_null.fillna(7))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([2**63 + 1, 2**63 + 3, 5], dtype="uint64"),
        pd.Index([2**63 - 1, 2**53 + 1, 5]),
        pd.Index([127, 1, 2], dtype="int8"),
        pd.Index([True, False, True]),
        pd.interval_range(0, 3),
        pd.MultiIndex.from_arrays([[2**53 + 1, 2, 3], list("abc")]),
    ],
)
def test_added_rows_keep_existing_index_labels(index):
    frame = pd.DataFrame({"a": [1, 2, 3], "y": [0, 0, 1]}, index=index)
    labels = clean_frame(frame, fp.Resample(method="over"), target="y").index.tolist()
    assert repr(labels[:3]) == repr(index.tolist())
    assert repr(labels[3]) not in map(repr, labels[:3])


def test_saved_integer_index_is_dropped(tmp_path):
    frame = pd.DataFrame({"v": [1, 1, 2]}, index=[5, 9, 11])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.arrow")
    for data in (tmp_path / "a.parquet", tmp_path / "a.arrow", pa.Table.from_pandas(frame)):
        result = fp.Recipe(fp.Dedupe()).clean(data)
        assert fp.read(result.data).to_dict(as_series=False) == {"v": [1, 2]}
        assert result.report.notices[0].code == "pandas_index_dropped"


@pytest.mark.parametrize("index", [pd.Index([5, 9], name="id"), pd.Index(["x", "y"])])
def test_a_saved_index_of_labels_is_kept(tmp_path, index):
    pd.DataFrame({"v": [1, 1]}, index=index).to_parquet(tmp_path / "a.parquet")
    assert fp.read(tmp_path / "a.parquet").to_series(1).to_list() == index.tolist()
