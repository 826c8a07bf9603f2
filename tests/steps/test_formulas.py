"""Tests of formula results and errors, through `Derive` and `Filter`."""

import datetime as dt
import itertools
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp
from fastprep.testing import StepContract

DATA = pl.DataFrame(
    {
        "a": pl.Series([60000, 7], dtype=pl.Int32),
        "b": pl.Series([50000, 2], dtype=pl.Int32),
        "u": pl.Series([1, 2], dtype=pl.UInt8),
        "^a$": [1, 2],
        "big": [2**62, 1],
        "f": [float("nan"), 2.5],
        "s": ["12", "x"],
        "Unit Price": [Decimal("1.10"), Decimal("2.20")],
        "day": [dt.date(2024, 1, 1), dt.date(2024, 3, 1)],
        "iso": ["2024-02-03", "02-03-04"],
        "kind": pl.Series(["p", "q"], dtype=pl.Enum(["p", "q"])),
    }
)


def format_test_id(value):
    return str(value)[:40]


def derive_values(formula, *earlier_steps, data=DATA):
    return fp.Recipe(*earlier_steps, fp.Derive("new", formula)).clean(data).data["new"].to_list()


class TestDerive(StepContract):
    step = fp.Derive(
        "new", "CASE WHEN s ~ '^[0-9]+$' THEN CAST(s AS INT) * u ELSE substr(s, 1) END"
    )
    data = DATA.drop(pl.selectors.by_name("^a$"))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a * b", [3_000_000_000, 14]),
        ("60000 * 50000", [3_000_000_000] * 2),
        ("u - 2", [-1, 0]),
        ("(a < 9) - (b > 0)", [-1, 0]),
        ("big - 1 + big", [2**63 - 1, 1]),
        ("A / B", [1.2, 3.5]),
        ('"^a$" * big', [2**62, 2]),
        ("0.2", [0.2, 0.2]),
        ("TRY_CAST(replace(s, 'x', 'True') AS BOOLEAN)", [None, True]),
        ("(day - DATE '2024-01-01') / INTERVAL '1 day'", [0.0, 60.0]),
        ("u * 1.5", [1.5, 3.0]),
        ("pow(big, 2)", [2.0**124, 1.0]),
        ('"unit price" * 0.1', [Decimal("0.110"), Decimal("0.220")]),
        ("f > 1", [None, True]),
        ("f NOT IN (1, 2)", [None, True]),
        ("(u - 1) / (u - 1) > 0", [None, True]),
        ("f IS NULL", [True, False]),
        ("coalesce(f * 2, 0)", [0.0, 5.0]),
        ("CAST(f AS INT)", [None, 2]),
        ("TRY_CAST(s AS INT)", [12, None]),
        ("TRY_CAST(iso AS DATE)", [dt.date(2024, 2, 3), None]),
        ("CASE WHEN s <> 'x' THEN CAST(s AS INT) END", [12, None]),
        ("s = 'x' OR CAST(s AS INT) > 20", [False, True]),
        ("CASE WHEN big < 9 THEN big * 4 ELSE 0 END", [0, 4]),
        ("day BETWEEN '2024-02-01' AND '2024-12-31'", [False, True]),
        ("day IN ('2024-01-01', '2020-01-01')", [True, False]),
        ("day + INTERVAL '1 day'", [dt.date(2024, 1, 2), dt.date(2024, 3, 2)]),
        ("EXTRACT(month FROM day) -- a comment", [1, 3]),
        ("kind = 'r' OR upper(kind) = 'Q'", [False, True]),
        ("s || ' select ''it'' \\'", ["12 select 'it' \\", "x select 'it' \\"]),
        ("split_part(iso, '-', 2)", ["02", "03"]),
        ("round(u / 3, 2)", [0.33, 0.67]),
        (" + ".join(["u / 2"] * 150), [75.0, 150.0]),
        (pl.col("A") * pl.col("b"), [3_000_000_000, 14]),
        (pl.col("f") > 1, [None, True]),
        (pl.col("f").fill_nan(0), [0.0, 2.5]),
        (pl.col("f") < float("inf"), [None, True]),
        (pl.col("s").str.split("2").list.eval(pl.element() + "!").list.first(), ["1!", "x!"]),
        (pl.col("s").map_elements(lambda s: s.zfill(3)[::-1], pl.String), ["210", "x00"]),
    ],
    ids=format_test_id,
)
def test_formula_gives_expected_values(formula, expected):
    assert derive_values(formula) == expected


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("big * 2", r"[Rr]ow 1.*beyond 64-bit"),
        ("big + big", r"[Rr]ow 1.*beyond 64-bit"),
        ("CAST(s AS INT)", r"[Rr]ow 2.*s = x"),
        ("strptime(iso, '%Y-%d-%m x')", r"[Rr]ow 1.*2024-02-03"),
    ],
)
def test_evaluation_error_reports_row_number(formula, message):
    with pytest.raises(fp.DataError, match=message):
        derive_values(formula)


@pytest.mark.parametrize("formula", ["CAST(s AS INT)", pl.col("s").str.to_integer()], ids=str)
def test_formula_is_not_evaluated_on_dropped_rows(formula):
    assert derive_values(formula, fp.Filter("s <> 'x'")) == [12]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a - avg(a)", "other rows"),
        ("count(*)", "other rows"),
        ("row_number() OVER ()", "other rows"),
        ("sum(a) OVER (PARTITION BY b)", "other rows"),
        (pl.col("a").shift(), "other rows"),
        (pl.col("a") - pl.col("a").mean(), "other rows"),
        (pl.col("a").map_batches(lambda series: series), "other rows"),
        (pl.lit(pl.Series([1, 2])), "other rows"),
        (pl.sum_horizontal(pl.all()), "by a pattern"),
        ("day < current_date", "run to run"),
        ("random()", "run to run"),
        ("a b", "left over"),
        ("Unit Price * 2", "double quotes"),
        ("s = 'x", "close each quote"),
        ("bigg + 1", "Did you mean 'big'"),
        ("a = 'x'", "a is Int32"),
        ("s ~ '('", "regex"),
        ("day > '1/2/2024'", "2024-12-31"),
        ("day - day > 3", "no unit"),
        ("a > 0 & a < 9", "AND and OR"),
        ("", "not SQL"),
    ],
    ids=format_test_id,
)
def test_invalid_formula_raises_on_empty_table(formula, message):
    with pytest.raises(fp.UsageError, match=message):
        derive_values(formula, data=DATA.clear())


@pytest.mark.parametrize(
    "query",
    [
        "(SELECT max(n) FROM read_csv('{}'))",
        "a IN (/* */ select n from '{}')",
        "a IN (FROM read_csv('{}'))",
        "EXISTS (WITH t AS (FROM '{}') TABLE t)",
    ],
)
def test_subquery_in_formula_raises(query, tmp_path):
    (tmp_path / "other.csv").write_text("n\n1\n")
    with pytest.raises(fp.UsageError, match="can't hold a query"):
        fp.Derive("new", query.format(tmp_path / "other.csv"))


def test_saving_polars_expression_raises():
    recipe = fp.Recipe(fp.Derive("new", pl.col("a") + 1))
    for save in (recipe.to_yaml, recipe.fit(DATA).to_json):
        with pytest.raises(fp.UsageError, match="as SQL text"):
            save()


def test_non_boolean_condition_raises():
    with pytest.raises(fp.UsageError, match="not true or false"):
        fp.Recipe(fp.Filter("a + 1")).clean(DATA)


def test_derive_overwrites_only_a_column_that_it_reads():
    assert fp.Recipe(fp.Derive("U", "u * 100")).clean(DATA).data["u"].to_list() == [100, 200]
    with pytest.raises(fp.UsageError, match="two columns named 'u'"):
        fp.Recipe(fp.Derive("u", "a")).clean(DATA)


def test_feature_derived_from_target_gives_notice():
    report = fp.Recipe(fp.Derive("new", "a / b"), target="a").clean(DATA).report
    assert "computed from the target" in str(report.notices)


@pytest.mark.parametrize(
    ("formula", "largest_operand", "result"),
    [
        ("x + 2", 2**63 - 3, 2**63 - 1),
        ("x - 2", 2 - 2**63, -(2**63)),
        ("x - -2", 2**63 - 3, 2**63 - 1),
    ],
)
def test_adding_constant_raises_only_beyond_int64_limit(formula, largest_operand, result):
    recipe = fp.Recipe(fp.Derive("y", formula))
    assert recipe.clean(pl.DataFrame({"x": [largest_operand, None]})).data["y"].to_list() == [
        result,
        None,
    ]
    with pytest.raises(fp.DataError, match="beyond 64-bit"):
        recipe.clean(pl.DataFrame({"x": [largest_operand + (1 if largest_operand > 0 else -1)]}))


@pytest.mark.parametrize("sign", ["+", "-"])
def test_sum_of_columns_raises_exactly_on_overflow(sign):
    fitted = fp.Recipe(fp.Derive("c", f"a {sign} b")).fit(pl.DataFrame({"a": [1], "b": [1]}))
    for a, b in itertools.product([-(2**63), -1, 0, 1, 2**63 - 1], repeat=2):
        exact = a + b if sign == "+" else a - b
        if -(2**63) <= exact < 2**63:
            assert fitted.transform({"a": a, "b": b})["c"] == exact
        else:
            with pytest.raises(fp.DataError, match="beyond 64-bit"):
                fitted.transform({"a": a, "b": b})
