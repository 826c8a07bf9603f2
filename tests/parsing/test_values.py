"""Type inference gives the same result whether the deciding value is in the sample or after it."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp
from fastprep.io.read.csv import file

STAYS_TEXT = sentinel("STAYS_TEXT")
CASES = [
    (["1", "-2", "+3"], [1, -2, 3]),
    (["1", "2.5"], [1.0, 2.5]),
    (["1", "NA", "#DIV/0!", " "], [1, None, None, None]),
    (["1.5", "nan"], [1.5, None]),
    (["1.5", "1E-3", "-inf"], [1.5, 0.001, float("-inf")]),
    (["0.30000000000000004", "0.0012345678901234567"], [0.1 + 0.2, 0.0012345678901234567]),
    (["9007199254740993", ""], [9007199254740993, None]),
    (["1", "9223372036854775808"], [Decimal(1), Decimal(2**63)]),
    (["0.5", "9007199254740993"], [Decimal("0.5"), Decimal(9007199254740993)]),
    (["9007199254740993", "0.5"], [Decimal(9007199254740993), Decimal("0.5")]),
    (["0.5", "0.1234567890123456789"], [Decimal("0.5"), Decimal("0.1234567890123456789")]),
    (["1", "9" * 39], STAYS_TEXT),
    (["1.5", "1e999"], STAYS_TEXT),
    (["9007199254740993", "25e-3"], [Decimal(9007199254740993), Decimal("0.025")]),
    (["1", "12b"], STAYS_TEXT),
    (["1.50", "007"], STAYS_TEXT),
    (["4200", "042"], STAYS_TEXT),
    (["4200", "+441234567890"], STAYS_TEXT),
    (["BW", "NA"], STAYS_TEXT),
    (["1", "1,234"], [1, 1234]),
    (["1,234", "1,5"], [1.234, 1.5]),
    (["1.234", "1.234,5"], [1234.0, 1234.5]),
    (["1 234,5", "1\u202f234"], [1234.5, 1234.0]),
    (["1'234.5", "12,34,567"], [1234.5, 1234567.0]),
    (["1,5", "1.5"], STAYS_TEXT),
    (["1.5", "１２.５"], [1.5, 12.5]),
    (["5", "(5)", "−5"], [5, -5, -5]),
    (["5.5", "5.5-"], [5.5, -5.5]),
    (["$5.50", "-$1,000", "($2)", "0"], [5.5, -1000.0, -2.0, 0.0]),
    (["5,50 €", "1.000 €"], [5.5, 1000.0]),
    (["$5", "€5"], STAYS_TEXT),
    (["5%", "6%"], STAYS_TEXT),
    (["true", "FALSE", "n/a"], [True, False, None]),
    (["true", "1"], STAYS_TEXT),
    (["yes", "no"], STAYS_TEXT),
    (["", "7"], [None, 7]),
    (["2031-07-06", "?"], [date(2031, 7, 6), None]),
    (["2031-07-06", "06/07/2031"], STAYS_TEXT),
    (["2031-07-06", "31-07-06"], STAYS_TEXT),
    (["2031-07-06", "2031-02-30"], STAYS_TEXT),
    (["06/07/2031", "25/07/2031"], [date(2031, 7, 6), date(2031, 7, 25)]),
    (["6/7/2031", "7/25/2031"], [date(2031, 6, 7), date(2031, 7, 25)]),
    (["03/04/2024", "05/06/2024"], STAYS_TEXT),
    (["25/07/2031", "07/25/2031"], STAYS_TEXT),
    (["03.04.2024", "3.5.2024"], [date(2024, 4, 3), date(2024, 5, 3)]),
    (["1.2.10", "1.3.11"], STAYS_TEXT),
    (["03-Apr-24", "4-SEPT-99"], [date(2024, 4, 3), date(1999, 9, 4)]),
    (["April 3rd, 2024", "Sep. 4, 2024"], [date(2024, 4, 3), date(2024, 9, 4)]),
    (["2031-07-06", "2031-07-06 10:30"], [datetime(2031, 7, 6), datetime(2031, 7, 6, 10, 30)]),
    (["7/25/2031 1:05:00 PM"], [datetime(2031, 7, 25, 13, 5)]),
    (
        ["2031-07-06T10:00:00Z", "2031-07-06T12:00:00+02:00"],
        [datetime(2031, 7, 6, 10, 0, 0, 0, UTC)] * 2,
    ),
    (["Sun, 06 Jul 2031 10:00:00 GMT"], [datetime(2031, 7, 6, 10, tzinfo=UTC)]),
    (["2031-07-06T10:00:00Z", "2031-07-06T10:00:00"], STAYS_TEXT),
    (["09:30", "18:00:01.5"], [time(9, 30), time(18, 0, 1, 500000)]),
]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(file, "_HEAD_BYTES", 256)


def format_csv(values, separator=","):
    quoted = (f'"{value}"' if separator in value else value for value in values)
    return f"key{separator}x\n" + "".join(f"k{separator}{value}\n" for value in quoted)


@pytest.mark.parametrize(("values", "expected"), CASES, ids=lambda parameter: str(parameter)[:40])
@pytest.mark.parametrize("repeat_count", [0, 400], ids=["small", "late"])
def test_column_type_and_values_are_inferred(read, values, expected, repeat_count):
    expected = values if expected is STAYS_TEXT else expected
    actual = read(format_csv(values[:1] * repeat_count + values))["x"].to_list()
    assert actual == expected[:1] * repeat_count + expected
    assert list(map(type, actual[repeat_count:])) == list(map(type, expected))


def test_nanoseconds_are_kept(read):
    values = ["2031-07-06 10:00:00"] * 100 + ["2031-07-06 10:00:00.123456789"]
    assert read(format_csv(values))["x"].dt.nanosecond()[-1] == 123456789


def test_late_type_change_costs_one_extra_read(read):
    path = read.directory / "bays.csv"
    pl.select(n=pl.int_range(1_000_000), bay=pl.int_range(1_000_000)).write_csv(path)
    assert fp.Recipe().clean(path).report.source_reads == 1
    with path.open("a") as stream:
        stream.write("0,12b\n")
    result = fp.Recipe().clean(path)
    assert result.data["bay"].tail(2).to_list() == ["999999", "12b"]
    assert result.report.source_reads == 2
    assert "'12b' in row 1000001" in str(result.report.notices)
    assert fp.scan(path).select(pl.len()).collect().item() == 1_000_001


def test_notices_name_values_and_option(read):
    read(format_csv(["03/04/2024"] * 100))
    assert "03/04/2024" in read.notices
    assert "`date_format`" in read.notices
    read(format_csv(["BW"] * 100 + ["NA"]))
    assert "'NA'" in read.notices
    read(format_csv(["$5", "€5"]))
    assert "currencies" in read.notices


def test_other_columns_determine_decimal_separator(read):
    assert read("a;b\n1.234;2,5\n").row(0) == (1234, 2.5)
    assert read("a;b\n1.234;2.5\n").row(0) == (1.234, 2.5)
    assert read("a;b\n1.234;2\n").row(0) == ("1.234", 2)
    assert "`decimal`" in read.notices
    assert read("a;b\n" + "1.234;2\n" * 100 + "1.234;2,5\n").row(0) == (1234, 2.0)


def test_leading_zero_in_number_is_detected_beside_text_zeros(read):
    text = "zip;at;n\n" + "01234;at 09:00;0,5\n" * 100
    assert read(text)["n"].dtype == pl.Float64
    assert read(text + "01234;at 09:00;01,5\n")["n"][-1] == "01,5"


def test_point_among_decimal_commas_is_detected_beside_dotted_dates(read):
    text = "day;n\n" + "25.12.2024;0,5\n" * 100
    assert read(text).row(-1) == (date(2024, 12, 25), 0.5)
    assert read(text + "25.12.2024;1.234\n")["n"][-1] == 1234


def test_options_override_type_inference(read):
    assert read("a;b\n1.234;2\n", decimal=",")["a"][0] == 1234
    assert read("a;b\n1.234;2\n", thousands=",")["a"][0] == 1.234
    assert read(format_csv(["03/04/2024"]), date_format="%m/%d/%Y")["x"][0] == date(2024, 3, 4)
    with_time = read(format_csv(["03/04/2024 10:00"]), date_format="%m/%d/%Y")
    assert with_time["x"][0] == datetime(2024, 3, 4, 10)
    assert read(format_csv(["25/04/2024"]), date_format="%m/%d/%Y")["x"][0] == "25/04/2024"
    assert "options" in read.notices
    assert read(format_csv(["20240304"]), date_format={"X": "%Y%m%d"})["x"][0] == date(2024, 3, 4)
    assert read(format_csv(["BW", "NA"]), missing="NA")["x"].to_list() == ["BW", None]
    assert read(format_csv(["1.5", "-99.0", "-99"]), missing={"x": [-99]})["x"].null_count() == 2
    assert read(format_csv(["007", "1"]), types={"x": pl.Int8})["x"].to_list() == [7, 1]
    assert read(format_csv(["1.50"]), types="text")["x"][0] == "1.50"
    with pytest.raises(fp.UsageError, match="Did you mean 'x'"):
        read(format_csv(["1"]), types={"xx": "int"})
    read.assert_raises(format_csv(["03/04/2024"] * 100), "date_format", types={"x": "date"})


def test_invalid_value_for_requested_type_raises_or_is_rejected(read):
    text = format_csv(["1"] * 100 + ["1,234", "many"])
    read.assert_raises(text, r"row 102 \(line 103\).*'x'.*'many'.*int", types={"x": "int"})
    result = read.clean_with_rejects(text, size=200, types={"x": "int"}, bad_values="reject")
    assert result.data["x"][-1] == 1234
    assert "k,many" in result.rejects.row(0)


def test_irregular_rows_after_sample_are_handled(read):
    rows = "1,x,\n" * 200
    assert read(f"a,b,\n{rows}2,y,late\n")["column_3"][-1] == "late"
    assert read(f"a,b,\n{rows}a,b,\n{rows}")["a"].to_list() == [1] * 400
    assert read(f'a,b,\n{rows}2,"' + "3,z,\n" * 400 + '",\n').height == 201
    assert read(f"a,b,\n{rows}Total,,\n", footer=1).height == 200
    assert read("a,b\n" + "x,1\n" * 200 + "Total,200\n").height == 200
    read.assert_raises(f"a,b\n{rows}2,y,late\n", "line 202")
