"""Boundary values: years outside the nanosecond range, and nulls in a single column."""

import datetime as dt

import polars as pl
import pytest

import fastprep as fp

NANOSECOND_TIMESTAMP = "2020-01-01 00:00:00.1234567"
SENTINELS = ["9999-12-31 23:59:59.9999999", "0001-01-01 00:00:00.0000000", "9999-12-31 00:00:00"]


@pytest.mark.parametrize("sentinel", SENTINELS)
@pytest.mark.parametrize("repeat_count", [0, 1500])
def test_nanosecond_timestamps_with_out_of_range_year_stay_text(read, sentinel, repeat_count):
    for values in (
        [NANOSECOND_TIMESTAMP] * (repeat_count + 1) + [sentinel],
        [sentinel] * (repeat_count + 1) + [NANOSECOND_TIMESTAMP],
    ):
        text = "d,b\n" + "".join(f"{value},1\n" for value in values)
        assert read(text)["d"].to_list() == values
        assert "1678 to 2261" in read.notices


@pytest.mark.parametrize("sentinel", SENTINELS)
def test_missing_and_types_options_resolve_out_of_range_year(read, sentinel):
    text = f"d,b\n{NANOSECOND_TIMESTAMP},1\n{sentinel},2\n"
    assert read(text, missing=[sentinel])["d"].dt.nanosecond().to_list() == [123456700, None]
    assert read(text, types={"d": "datetime64[us]"})["d"][1].year == int(sentinel[:4])
    read.assert_raises(text, "1678 to 2261", types={"d": "datetime"})


@pytest.mark.parametrize(
    "value", [*SENTINELS, dt.datetime(9999, 1, 1), dt.datetime(1, 1, 1), dt.date(9999, 12, 31)]
)
def test_out_of_range_year_raises_for_nanosecond_column(read, value):
    fitted = fp.Recipe().fit(read.write_file(f"d,b\n{NANOSECOND_TIMESTAMP},1\n"))
    for data in ({"d": value, "b": 1}, pl.DataFrame({"d": [value], "b": [1]})):
        with pytest.raises(fp.DataError, match="1678 to 2261"):
            fitted.transform(data)
    for dtype in (pl.Datetime("ns"), pl.Datetime("ns", "Asia/Tokyo")):
        with pytest.raises(fp.DataError, match="1678 to 2261"):
            fp.Recipe(fp.Cast({"d": dtype})).clean(pl.DataFrame({"d": [value]}))


@pytest.mark.parametrize(
    "values",
    [[1, None, 3, None], ["x", None, None], [None, "x", "y"], [None, 1], [1] + [None] * 40, [None]],
)
def test_single_column_nulls_round_trip(read, values):
    path = read.directory / "out.csv"
    fp.Recipe().clean(pl.DataFrame({"a": values}), output=path)
    assert read(path.read_text()).to_dict(as_series=False) == {"a": values}
    assert read(path.read_text() + "\n\n").to_dict(as_series=False) == {"a": values}


def test_text_column_accepts_numbers_but_not_booleans(read):
    fitted = fp.Recipe().fit(read.write_file("a,b\n2,True\nx,maybe\ny,no\n"))
    assert fitted.transform({"a": 2.0, "b": "True"}) == {"a": "2", "b": "True"}
    with pytest.raises(fp.DataError, match="boolean, but was fitted as text"):
        fitted.transform({"a": "x", "b": True})
