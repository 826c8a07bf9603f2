"""SQL and Polars formulas against DuckDB or values worked out by hand."""

import datetime as dt

import duckdb
import polars as pl
import pytest

import fastprep as fp

DATA = pl.DataFrame(
    {
        "a": [7, -7, None],
        "b": [2, 3, 0],
        "s": ["ab", "12", None],
        "day": [dt.date(2024, 1, 31)] * 3,
        "delay": [dt.timedelta(hours=5)] * 3,
        "point": [{"x": 1}] * 3,
    }
)


def derive_column(formula, data=DATA):
    return fp.Recipe(fp.Derive("result", formula)).clean(data).data["result"]


@pytest.mark.parametrize(
    "formula",
    [
        "a - (b - 1) * 2",
        "a % 2",
        "a // 2",
        "a > 0 IS TRUE",
        "NOT a > 0 OR b = 0 AND s IS NULL",
        "a NOT BETWEEN 1 AND 9",
        "a NOT IN (7, NULL)",
        "s NOT LIKE 'a%'",
        "s || 'x' = 'abx'",
        "trim(LEADING 'a' FROM s)",
        "position('b' IN s)",
        "substring(s FROM 2 FOR 1)",
        "CASE a WHEN 7 THEN 'x' WHEN -7 THEN 'y' END",
        "CASE WHEN s = 'ab' THEN 0 WHEN s::int > 1 THEN 1 END",
        "point.x + 1",
        "day + INTERVAL '36 hours'",
        "INTERVAL '90 minutes' + day",
        "day - INTERVAL '1 hour' * b",
        "day + delay",
    ],
)
def test_sql_formula_matches_duckdb(formula):
    expected = duckdb.from_arrow(DATA.to_arrow()).select(formula).fetchall()
    assert derive_column(formula).to_list() == [value for (value,) in expected]


@pytest.mark.parametrize(
    "formula",
    ["day + INTERVAL '1 month'", "day + INTERVAL '48 hours'", "day + INTERVAL '1 day' * b"],
)
def test_date_plus_whole_days_is_a_date(formula):
    assert derive_column(formula).dtype == pl.Date


def test_polars_date_plus_hours_is_a_datetime():
    actual = derive_column(pl.col("day") + dt.timedelta(hours=36))
    assert actual[0] == dt.datetime(2024, 2, 1, 12)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("CAST(at AS DATE)", dt.date(2024, 4, 1)),
        ("at::time", dt.time(0, 30)),
        (pl.col("at").cast(pl.Date), dt.date(2024, 4, 1)),
    ],
    ids=["sql-date", "sql-time", "polars-date"],
)
def test_zoned_datetime_casts_to_local_value(formula, expected):
    local = pl.Series("at", [dt.datetime(2024, 4, 1, 0, 30)]).dt.replace_time_zone("Asia/Tokyo")
    assert derive_column(formula, local.to_frame()).item() == expected


@pytest.mark.parametrize("name", ["comment", "load", "range", "show", "date", "if", "left", "desc"])
def test_sql_keyword_is_a_column_name(name):
    actual = derive_column(f"{name} > 1 AND {name} < 9", pl.DataFrame({name: [1, 2]}))
    assert actual.to_list() == [False, True]


@pytest.mark.parametrize(
    ("type_name", "expected"),
    [("REAL", pl.Float32), ("FLOAT", pl.Float64), ("DECIMAL(10, 2)", pl.Decimal(10, 2))],
)
def test_type_name_keeps_its_polars_meaning(type_name, expected):
    assert derive_column(f"CAST(a AS {type_name})").dtype == expected
    assert derive_column(f"a::{type_name}").dtype == expected


@pytest.mark.parametrize("term", ["n = {}", "text LIKE '{}'"])
def test_condition_with_2000_or_terms(term):
    data = pl.DataFrame({"n": range(5000)}).with_columns(text=pl.col("n").cast(pl.String))
    condition = " OR ".join(term.format(value) for value in range(0, 4000, 2))
    actual = fp.Recipe(fp.Filter(condition)).clean(data).data["n"]
    assert actual.to_list() == list(range(0, 4000, 2))


def test_deeply_nested_formula_raises():
    with pytest.raises(fp.UsageError, match="nested too deeply"):
        derive_column(" + ".join(["b / 2"] * 2000))


@pytest.mark.parametrize(
    "expression",
    [pl.col("a") * 2**62, (pl.col("a") * 2**62).sin(), pl.sum_horizontal("a", 2**63 - 1)],
    ids=["product", "inside-opaque-method", "sum-horizontal"],
)
def test_polars_integer_overflow_is_an_error(expression):
    with pytest.raises(fp.DataError, match="beyond 64-bit"):
        derive_column(expression)


def test_polars_comparison_treats_computed_nan_as_missing():
    assert derive_column(pl.col("b") / pl.col("b") > 0).to_list() == [True, True, None]
