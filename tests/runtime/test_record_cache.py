"""Caching the outputs of a category changes no value, notice or error of a record."""

import polars as pl
import pytest

import fastprep as fp

TABLE = pl.DataFrame(
    {
        "x": [1.0, None, 3.0, 8.0, 2.0, 5.0],
        "city": ["a", "b", "c", None, "a", "d"],
        "plan": ["p", "q", "r", "p", "q", None],
    }
)


@pytest.mark.parametrize(
    "steps",
    [
        [fp.Impute(), fp.Scale("x"), fp.OneHot(["city", "plan"])],
        [fp.OneHot(["city", "plan"]), fp.Drop("x")],
        [fp.Rename({"city": "plan", "plan": "city"}), fp.OneHot("city")],
        [fp.OneHot("city"), fp.Derive("product", "city_a * x"), fp.Derive("sum", "city_a + 1")],
        [fp.Derive("town", "CASE WHEN x > 2 THEN city ELSE plan END"), fp.OneHot("town")],
        [fp.Derive("before", "x + 1"), fp.Impute("x"), fp.Derive("after", "x + before")],
        [fp.Impute("city", strategy="mode", by="plan"), fp.OneHot("city")],
    ],
)
def test_records_match_the_frame(steps):
    table = TABLE.select("x").join(TABLE.select("city", "plan"), how="cross")
    fitted = fp.Recipe(*steps).fit(table)
    expected = fitted.transform(table).to_dicts()
    actual = [fitted.transform(record) for record in table.to_dicts()]
    assert [list(row.items()) for row in actual] == [list(row.items()) for row in expected]


def test_unseen_category_has_a_notice_every_time():
    fitted = fp.Recipe(fp.OneHot("city")).fit(TABLE)
    for _ in range(2):
        with pytest.warns(fp.FastprepNotice, match="city"):
            fitted.transform({"x": 1.0, "city": "z", "plan": "p"})


def test_check_of_another_column_runs_for_a_cached_category():
    steps = fp.OneHot("city"), fp.Ordinal("plan", unknown="raise")
    fitted = fp.Recipe(*steps).fit(TABLE)
    fitted.transform({"x": 1.0, "city": "a", "plan": "p"})
    with pytest.raises(fp.DataError) as raised:
        fitted.transform({"x": 1.0, "city": "a", "plan": "z"})
    assert raised.value.code == "invalid_record"
