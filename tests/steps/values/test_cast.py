import datetime as dt
import json
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp
from fastprep.stats import type_evidence
from fastprep.testing import StepContract, create_partitioned_budget

pytestmark = pytest.mark.filterwarnings("ignore::fastprep.errors.FastprepNotice")

ORDERS = pl.DataFrame(
    {
        "price": ["1.200,50 €", "n/a", "3,5 €", None, "(7,25 €)"],
        "day": ["06/07/2031", "25/07/2031", None, "01/02/2030", "-"],
        "paid": ["Yes", "no", "TRUE", None, "0"],
        "units": [1.0, 2.0, None, float("nan"), 5.0],
    }
)
TYPES = {"price": "float", "day": "date", "paid": "bool", "units": "int"}


def run_cast(series, type_spec, **options):
    data = pl.DataFrame({"x": series})
    return fp.Recipe(fp.Cast({"x": type_spec}, **options)).clean(data).data["x"]


class TestCast(StepContract):
    step = fp.Cast(TYPES)
    data = ORDERS

    def test_values(self):
        assert self.recipe.clean(self.data).data.rows() == [
            (1200.5, dt.date(2031, 7, 6), True, 1),
            (None, dt.date(2031, 7, 25), False, 2),
            (3.5, None, True, None),
            (None, dt.date(2030, 2, 1), None, None),
            (-7.25, None, False, 5),
        ]

    def test_order_of_day_and_month_is_frozen(self):
        fitted, record = self.recipe.fit(self.data), self.data.row(0, named=True)
        assert fitted.transform(record | {"day": "03/04/2024"})["day"] == dt.date(2024, 4, 3)
        with pytest.raises(fp.DataError, match="07/25/2031"):
            fitted.transform(record | {"day": "07/25/2031"})

    def test_typed_values_are_not_read_as_text(self):
        fitted, record = self.recipe.fit(self.data), self.data.row(0, named=True)
        assert fitted.transform(record | {"price": 1.234})["price"] == 1.234
        assert fitted.transform(self.data.with_columns(price=1.234))["price"][0] == 1.234


class TestCastRejecting(StepContract):
    step = fp.Cast({"x": "decimal", "y": pl.Int8}, errors="null")
    data = pl.DataFrame({"x": ["1.25", "two", "3", None], "y": [1, 300, None, -4]})


@pytest.mark.parametrize(
    ("series", "type_spec", "date_format", "expected"),
    [
        (["007", " 3.0 ", "1e3", "1,200"], "int", None, [7, 3, 1000, 1200]),
        (["9007199254740993", None], int, None, [9007199254740993, None]),
        (["12.3%", "50 %", "0.5"], "float", None, [0.123, 0.5, 0.5]),
        (["1.10", "$2.255"], "decimal", None, [Decimal("1.1"), Decimal("2.255")]),
        ([1.5, 0.25], "decimal", None, [Decimal("1.5"), Decimal("0.25")]),
        ([0, 1], "bool", None, [False, True]),
        (["NA", "b"], "category", None, ["NA", "b"]),
        ([1, None], "text", None, ["1", None]),
        (["20240301"], "date", None, [dt.date(2024, 3, 1)]),
        ([20240301], "date", "%Y%m%d", [dt.date(2024, 3, 1)]),
        (["03/04/2024"], "date", "%m/%d/%Y", [dt.date(2024, 3, 4)]),
        (["2024-03-01 10:30"], "date", None, [dt.date(2024, 3, 1)]),
        ([45352, 59], "date", "excel", [dt.date(2024, 3, 1), dt.date(1900, 2, 28)]),
        (["45352.75"], "datetime", "excel", [dt.datetime(2024, 3, 1, 18)]),
        ([1709251200], "datetime", "epoch_s", [dt.datetime(2024, 3, 1)]),
        (["1709251200001"], "datetime", "epoch_ms", [dt.datetime(2024, 3, 1, 0, 0, 0, 1000)]),
        (["2024-03-01T01:00+01:00"], "datetime", None, [dt.datetime(2024, 3, 1, tzinfo=dt.UTC)]),
        (["9:30 PM", "08:15:01"], "time", None, [dt.time(21, 30), dt.time(8, 15, 1)]),
    ],
)
def test_parses_text_formats(series, type_spec, date_format, expected):
    assert run_cast(series, type_spec, format=date_format).to_list() == expected


@pytest.mark.parametrize(
    ("series", "type_spec"),
    [
        ([1.0, 1.9], "int"),
        (["1", "1.9"], "int"),
        ([1, 300], pl.Int8),
        ([1.0, 1e300], pl.Float32),
        ([1, 2], "bool"),
        (["1.2", "1.245"], pl.Decimal(9, 2)),
        (["a", "z"], pl.Enum(["a", "b"])),
        (["2024-02-29", "2023-02-29"], "date"),
    ],
)
def test_value_that_does_not_fit(series, type_spec):
    with pytest.raises(fp.DataError, match=r"(?i)row 2.*'x'"):
        run_cast(series, type_spec)
    assert run_cast(series, type_spec, errors="null").is_null().to_list() == [False, True]
    assert len(run_cast(series, type_spec, errors="reject")) == 1


def test_ambiguous_format_is_refused():
    with pytest.raises(fp.DataError, match=r"03/04/2024.*`format`"):
        run_cast(["03/04/2024", "05/06/2024"], "date")
    assert run_cast(["1.234"], "int", decimal=",").to_list() == [1234]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fp.Cast({"x": "flaot"}), "Did you mean 'float'"),
        (lambda: fp.Cast({"x": "date"}, format="dd/mm"), "not a date format"),
        (lambda: fp.Cast({"x": "int"}, format="%Y"), "for dates"),
        (lambda: run_cast([45352], "date"), "excel"),
    ],
)
def test_invalid_options_are_refused(make, message):
    with pytest.raises(fp.UsageError, match=message):
        make()


def test_cast_receives_raw_text_from_a_file(tmp_path):
    first, later = tmp_path / "first.csv", tmp_path / "later.csv"
    first.write_text("code,size\n1.50,4\n2.0,6\n")
    later.write_text("code,size\n007,large\nx,2.5\n")
    result = fp.Recipe(fp.Cast({"code": "text", "size": "float"}, errors="null")).clean(first)
    assert result.data.rows() == [("1.50", 4.0), ("2.0", 6.0)]
    assert result.fitted.clean(later).data.rows() == [("007", None), ("x", 2.5)]


def test_cast_follows_the_options_of_the_reader(tmp_path):
    (tmp_path / "prices.csv").write_text("item;price;day\na;1.234;03/04/2024\nb;2.500;05/06/2024\n")
    recipe = fp.Recipe(fp.Cast({"price": "float", "day": "date"}))
    actual = recipe.clean(tmp_path / "prices.csv", decimal=",", date_format="%m/%d/%Y").data
    assert actual["price"].to_list() == [1234, 2500]
    assert actual["day"].dt.month().to_list() == [3, 5]


LONG_COLUMNS = {
    "whole": ("int", ["12", "-7", "007", None]),
    "points": ("float", ["12.5", "1.234", "3", "1e3"]),
    "three places": ("float", ["1.234", "5.678"]),
    "commas": ("float", ["1.234,5", "7", "n/a"]),
    "money": ("float", ["$1,200.50", "$3"]),
    "days first": ("date", ["01/02/2024", "13/02/2024"]),
    "either way": ("date", ["01/02/2024", "03/02/2024"]),
    "compact": ("date", ["20240102", "20241231"]),
    "moments": ("datetime", ["2024-01-02 03:04:05", "2024-01-02"]),
}


@pytest.mark.parametrize("last", [None, "2,5", "1,234.5", "€4", "02/13/2024", "nan"])
@pytest.mark.parametrize(("kind", "series"), LONG_COLUMNS.values(), ids=LONG_COLUMNS)
def test_large_column_inference_matches_full_inference(kind, series, last, monkeypatch):
    data = pl.DataFrame({"x": [*series * 100, last]})

    def get_outcome(many_cells):
        monkeypatch.setattr(type_evidence, "_MIN_DICTIONARY_ROW_COUNT", many_cells)
        try:
            fitted = fp.Recipe(fp.Cast({"x": kind}, errors="null")).fit(data, memory=budget)
        except fp.DataError as error:
            return str(error)
        return json.loads(fitted.to_json())["learned"]

    budget = create_partitioned_budget(data, 2)
    assert get_outcome(0) == get_outcome(10**9)
