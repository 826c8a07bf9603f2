"""Each Polars type round-trips, or raises an error that names the column before the commit."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp

ALL_DESTINATIONS = "delta sqlite duckdb postgresql"
INSTANT = datetime(2024, 3, 31, 1, 30, 15, 123456)

# The type, its values, and the destinations that must refuse them.
CASES = {
    "boolean": (pl.Boolean, [True, False], ""),
    "int8": (pl.Int8, [-128, 127], ""),
    "int16": (pl.Int16, [-(2**15), 1], ""),
    "int32": (pl.Int32, [-(2**31), 1], ""),
    "int64": (pl.Int64, [-(2**63), 2**63 - 1], ""),
    "int128": (pl.Int128, [-(10**30), 1], "sqlite"),
    "int128_max": (pl.Int128, [2**127 - 1, 1], ALL_DESTINATIONS),
    "uint8": (pl.UInt8, [0, 255], ""),
    "uint16": (pl.UInt16, [0, 2**16 - 1], ""),
    "uint32": (pl.UInt32, [0, 2**32 - 1], ""),
    "uint64": (pl.UInt64, [0, 2**63 - 1], ""),
    "uint64_max": (pl.UInt64, [0, 2**64 - 1], "delta sqlite postgresql"),
    "uint128": (pl.UInt128, [0, 10**30], "sqlite"),
    "float16": (pl.Float16, [0.5, -2.25], ""),
    "float32": (pl.Float32, [0.1, -3e38], ""),
    "float64": (pl.Float64, [0.1 + 0.2, float("-inf")], ""),
    "float_nan": (pl.Float64, [float("nan"), 1.0], "sqlite"),
    "decimal": (pl.Decimal(10, 2), [Decimal("-12345678.91"), Decimal("0.10")], ""),
    "decimal_wide": (pl.Decimal(38, 10), [Decimal("1234567890123456.0123456789"), None], "sqlite"),
    "string": (pl.String, ['it\'s "é"; DROP TABLE x;\\\n--', "b"], ""),
    "string_nul": (pl.String, ["a\0b", "c"], "postgresql"),
    "categorical": (pl.Categorical, ["b", "a"], ""),
    "enum": (pl.Enum(["b", "a"]), ["b", "a"], ""),
    "binary": (pl.Binary, [b"\0\xff", b""], ""),
    "date": (pl.Date, [date(1, 1, 1), date(9999, 12, 31)], ""),
    "time": (pl.Time, [time(0), time(23, 59, 59, 999999)], "delta"),
    "time_ns": (pl.Time, [1, 2], "delta duckdb postgresql"),
    "datetime_ms": (pl.Datetime("ms"), [datetime(1900, 1, 1), INSTANT], ""),
    "datetime_us": (pl.Datetime("us"), [datetime(1, 1, 1), INSTANT], ""),
    "datetime_ns": (pl.Datetime("ns"), [INSTANT, INSTANT], ""),
    "datetime_nanosecond": (pl.Datetime("ns"), [1, 2], "delta sqlite postgresql"),
    "datetime_zone": (pl.Datetime("us", "Asia/Kolkata"), [INSTANT.replace(tzinfo=UTC)] * 2, ""),
    "duration": (pl.Duration("us"), [timedelta(1), timedelta(0)], ALL_DESTINATIONS),
    "list": (pl.List(pl.UInt8), [[1, None], []], "sqlite postgresql"),
    "array": (pl.Array(pl.Int64, 2), [[1, 2], [3, None]], "sqlite postgresql"),
    "struct": (
        pl.Struct({"a b": pl.List(pl.String)}),
        [{"a b": ["x"]}, {"a b": None}],
        "sqlite postgresql",
    ),
    "null": (pl.Null, [None, None], ""),
}


def build_table(names):
    columns = [pl.Series(name, [None, *CASES[name][1]], CASES[name][0]) for name in names]
    return pl.DataFrame([pl.Series("row", [0, 1, 2]), *columns])


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_storable_types_round_trip(destination, mode):
    table = build_table(name for name, case in CASES.items() if destination.kind not in case[2])
    options = {"key": "row"} if mode == "upsert" else {}
    destination.load(table.head(1), mode, **options)
    result = destination.load(table if options else table.slice(1), mode, **options)
    for stored in (destination.read().sort("row"), result.data.collect().sort("row")):
        assert stored.columns == table.columns
        for series in table.drop("null"):
            assert stored[series.name].cast(series.dtype).equals(series), series.name
            assert stored[series.name].dtype.is_temporal() == series.dtype.is_temporal()
        assert stored["boolean"].dtype == pl.Boolean
        assert stored["null"].null_count() == 3


def test_unsupported_type_error_names_the_column(destination):
    for name, (_, _, refusing_kinds) in CASES.items():
        if destination.kind in refusing_kinds:
            with pytest.raises(fp.FastprepError) as caught:
                destination.load(build_table([name]))
            assert caught.value.code in ("unsupported_type", "value_not_storable")
            assert caught.value.fields["column"] == name
    assert not destination.exists()


@pytest.mark.parametrize(
    ("stored", "new", "code"),
    [
        (1, 2.5, "value_not_storable"),
        (0.5, 2**53 + 1, "value_not_storable"),
        (1, "one", "schema_mismatch"),
        (INSTANT, INSTANT.replace(tzinfo=UTC), "schema_mismatch"),
    ],
)
def test_value_that_does_not_fit_the_existing_column_raises(destination, stored, new, code):
    destination.load(pl.DataFrame({"value": [stored]}))
    with pytest.raises(fp.DataError) as caught:
        destination.load(pl.DataFrame({"value": [new]}), "append")
    assert (caught.value.code, caught.value.fields["column"]) == (code, "value")
    assert destination.read()["value"].to_list() == [stored]


def test_whole_float_is_appended_to_an_integer_column(destination):
    destination.load(pl.DataFrame({"value": [1]}))
    destination.load(pl.DataFrame({"value": [2.0]}), "append")
    assert destination.fetch_rows() == [(1,), (2,)]


@pytest.mark.parametrize("destination", ["delta", "sqlite", "duckdb"], indirect=True)
@pytest.mark.parametrize("names", [["id", "ID"], ["id", ""]])
def test_invalid_names_create_no_table(destination, names):
    with pytest.raises(fp.FastprepError) as caught:
        destination.load(pl.DataFrame({name: [1] for name in names}))
    assert caught.value.code in ("invalid_identifier", "delta_error", "database_error")
    assert not destination.exists()


def test_names_are_quoted(destination):
    names = ['a"b', "select", "x; DROP TABLE y --", "^c.*$", "Total (€)", "$1 ?", "a`b.c"]
    table = pl.DataFrame({name: [1, 2] for name in names})
    options = {"key": names[:2], "order_by": names[2:4]}
    destination.load(table.head(1), "upsert", **options)
    destination.load(table, "upsert", **options)
    assert destination.read().sort("select").equals(table)
