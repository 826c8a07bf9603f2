"""Null keys in `Dedupe`, and null or nested keys in `by` after saving and loading."""

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import assert_frames_close, create_partitioned_budget


@pytest.mark.parametrize("keep", ["first", "last", "none"])
@pytest.mark.parametrize("columns", [["email"], ["score"], ["email", "score"]], ids=str)
@pytest.mark.parametrize("row_count", [300, 6000])
def test_all_missing_key_matches_nothing(row_count, columns, keep):
    index = pl.int_range(row_count)
    data = pl.select(
        index=index,
        email=pl.when(index % 12 == 0).then(pl.format("{}@example.com", index % 5)),
        score=pl.when(index % 8 == 0).then(1.0).when(index % 2 == 0).then(float("nan")),
    )
    frame = data.to_pandas()
    is_duplicate = frame.duplicated(columns, keep=keep != "none" and keep)
    has_key = frame[columns].notna().any(axis=1)
    for nulls_equal, is_dropped in ((False, is_duplicate & has_key), (True, is_duplicate)):
        recipe = fp.Recipe(fp.Dedupe(columns, keep=keep, nulls_equal=nulls_equal))
        for memory in (None, create_partitioned_budget(data, 3, spill=True)):
            actual = recipe.clean(data, memory=memory).data["index"].to_list()
            assert actual == frame["index"][~is_dropped].tolist()


def test_key_column_without_values_drops_nothing(tmp_path):
    (path := tmp_path / "people.csv").write_text("name,email\nAnn,\nBob,\nCy,\n")
    assert fp.Recipe(fp.Dedupe("email")).clean(path).data["name"].to_list() == ["Ann", "Bob", "Cy"]


def test_whole_row_dedupe_matches_all_missing_rows():
    data = pl.DataFrame({"email": [None, "a", None], "score": [None, 1.0, float("nan")]})
    assert fp.Recipe(fp.Dedupe()).clean(data).data.rows() == [(None, None), ("a", 1.0)]


KEYS = [
    pl.Series([None, {"a": None}, {"a": 1}]),
    pl.Series(
        [None, {"a": None}, {"a": {"b": None}}], dtype=pl.Struct({"a": pl.Struct({"b": pl.Int8})})
    ),
    pl.Series([None, {"": None}, {"": "x"}], dtype=pl.Struct({"": pl.Categorical})),
    pl.Series([None, [None], ["x"]], dtype=pl.List(pl.Categorical)),
    pl.Series([None, [1001], [1002]]).cast(pl.List(pl.Datetime("ns"))),
]


@pytest.mark.parametrize("by", [["key"], ["key", "constant"]], ids=str)
@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: str(keys.dtype))
def test_nested_group_keys_survive_saving(keys, by):
    data = pl.DataFrame(
        {"key": keys.gather([0, 1, 2] * 2), "constant": 0, "value": [1.0, 5, 30, None, None, None]}
    )
    for step in (
        fp.Impute("value", strategy="mean", by=by),
        fp.Impute("value", strategy="median", by=by),
        fp.Impute("value", strategy="forward", by=by),
    ):
        for memory in (None, create_partitioned_budget(data, 3, spill=True)):
            fitted = fp.Recipe(step).fit(data, memory=memory)
            actual = fp.Fitted.from_json(fitted.to_json()).transform(data, memory=memory)
            assert actual["value"].to_list() == [1, 5, 30] * 2
            assert_frames_close(actual, fitted.transform(data))
