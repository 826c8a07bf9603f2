"""A zoned or offset datetime converts to its local date and time, on every path."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import fastprep as fp

TOKYO = datetime(2031, 4, 1, 0, 30, tzinfo=ZoneInfo("Asia/Tokyo"))
OFFSET_TEXTS = ["2031-04-01T00:30:00+02:00", "2031-04-01T00:30:00+05:30"]
TARGETS = [
    ("date", date(2031, 4, 1)),
    ("time", time(0, 30)),
    (pl.Datetime("us"), datetime(2031, 4, 1, 0, 30)),
]


def format_csv(texts):
    return "k,t\n" + "".join(f"{index},{text}\n" for index, text in enumerate(texts))


@pytest.mark.parametrize(("dtype", "expected"), TARGETS, ids=str)
@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("path", ["types", "cast", "dedupe_then_cast"])
def test_conversion_gives_local_value(read, dtype, expected, is_text, path):
    recipe = {
        "types": fp.Recipe(read={"types": {"t": dtype}}),
        "cast": fp.Recipe(fp.Cast({"t": dtype})),
        "dedupe_then_cast": fp.Recipe(fp.Dedupe(), fp.Cast({"t": dtype})),
    }[path]
    frame = pl.DataFrame({"k": [0, 1], "t": [TOKYO] * 2})
    data = read.write_file(format_csv(OFFSET_TEXTS)) if is_text else frame
    result = recipe.clean(data)
    assert result.data["t"].to_list() == [expected] * 2
    fitted = fp.Fitted.from_json(result.fitted.to_json())
    assert fitted.clean(data).data["t"].to_list() == [expected] * 2
    assert fitted.clean(frame).data["t"].to_list() == [expected] * 2
    values = [*OFFSET_TEXTS, *map(datetime.fromisoformat, OFFSET_TEXTS)] if is_text else []
    for value in [TOKYO, *values]:
        assert fitted.transform({"k": 0, "t": value})["t"] == expected


@pytest.mark.parametrize("texts", [OFFSET_TEXTS[:1], OFFSET_TEXTS, None], ids=str)
def test_date_features_are_local(read, texts):
    data = read.write_file(format_csv(texts)) if texts else pl.DataFrame({"k": [0], "t": [TOKYO]})
    midnight = datetime.fromisoformat("2031-04-03T00:00:00+02:00")
    steps = fp.DateParts("t", parts=["day", "hour"]), fp.DaysTo("t", dates=[midnight])
    result = fp.Recipe(*steps).clean(data)
    features = ["t_day", "t_hour", "t_days_to_date"]
    assert result.data.select(features).unique().rows() == [(1, 0, 2)]
    record = result.fitted.transform({"k": 0, "t": texts[-1] if texts else TOKYO})
    assert [record[name] for name in features] == [1, 0, 2]


def test_single_offset_keeps_instant_and_fit_rejects_other_offset(read):
    result = fp.Recipe(fp.DateParts()).clean(read.write_file(format_csv(OFFSET_TEXTS[:1])))
    assert result.data["t"][0] == datetime(2031, 3, 31, 22, 30, tzinfo=UTC)
    with pytest.raises(fp.DataError, match="05:30"):
        result.fitted.clean(read.write_file(format_csv(OFFSET_TEXTS)))


def test_zone_names_give_distinct_instants(read):
    zones = ["Asia/Tokyo", "Europe/Rome", "EST", "UTC"]
    text = format_csv(f"2031-07-01 12:00 {zone}" for zone in zones)
    expected = [datetime(2031, 7, 1, hour, tzinfo=UTC) for hour in (3, 10, 17, 12)]
    date_format = "%Y-%m-%d %H:%M %Z"
    assert read(text, date_format=date_format)["t"].to_list() == expected
    assert read(text, date_format={"t": date_format})["t"].to_list() == expected
    cast = fp.Cast({"t": "datetime"}, format=date_format)
    assert fp.Recipe(cast).clean(read.write_file(text)).data["t"].to_list() == expected


@pytest.mark.parametrize("zone", ["CST", "Mars/Olympus"])
def test_unknown_or_ambiguous_zone_name_is_invalid(read, zone):
    text = format_csv([f"2031-07-01 12:00 {zone}"])
    read.assert_raises(text, zone, date_format={"t": "%Y-%m-%d %H:%M %Z"})
    assert read(text, date_format="%Y-%m-%d %H:%M %Z")["t"].dtype == pl.String


def test_zone_name_without_date_raises(read):
    with pytest.raises(fp.UsageError, match="%H:%M %Z"):
        read(format_csv(["12:00 Asia/Tokyo", "12:00 Europe/Rome"]), date_format="%H:%M %Z")


@pytest.mark.parametrize("texts", [OFFSET_TEXTS[:1], OFFSET_TEXTS], ids=str)
@pytest.mark.parametrize(
    "condition",
    ["CAST(t AS DATE) = '2031-04-01'", "EXTRACT(hour FROM t) = 0", pl.col("t").dt.day() == 1],
    ids=["cast", "extract", "expression"],
)
def test_formulas_see_local_time(read, texts, condition):
    path = read.write_file(format_csv(texts))
    assert fp.Recipe(fp.Derive("is_local", condition)).clean(path).data["is_local"].all()
    assert fp.Recipe(fp.Filter(condition)).clean(path).data.height == len(texts)
