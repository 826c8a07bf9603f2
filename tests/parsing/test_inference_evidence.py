"""A non-default number or date format needs evidence, wherever in the file that evidence is."""

import json
import warnings
from datetime import date, time

import polars as pl
import pytest

import fastprep as fp
from fastprep.io.read.csv import file

LATE_ROW_COUNT = 120
TEXT_CASES = [
    ("picked", ["1,2", "3", "1,10"], "ambiguous_decimal_comma"),
    ("x", ["3", "1,2", "2,4"], "ambiguous_decimal_comma"),
    ("x", ["3,1", "1,10"], "ambiguous_decimal_comma"),
    ("x", ["205", "101,102", "101,102,103"], "ambiguous_grouping"),
    ("x", ["100", "1E5", "12E3"], "ambiguous_exponent"),
    ("x", ["192.168.100.200", "10.100.200.250"], "ambiguous_grouping"),
    ("x", ["123.456.789", "987.654.321"], "ambiguous_grouping"),
    ("x", ["612 345 678", "655 123 000"], "ambiguous_grouping"),
    ("x y", ["1 200", "14 500"], "ambiguous_grouping"),
    ("zip", ["12 345", "678"], "ambiguous_grouping"),
    ("x", ["1", "5-"], "ambiguous_sign"),
    ("x", ["1.5", "5-", "-5"], "ambiguous_sign"),
    ("x", ["(1)", "(2)"], "ambiguous_sign"),
    ("x", ["€990", "€1.500", "€12.990"], "ambiguous_decimal"),
    ("x", ["€1.659", "€1.701"], "ambiguous_decimal"),
    ("x", ["990", "1.500", "12.990"], "ambiguous_decimal"),
    ("version", ["3.1", "3.10"], "key_kept_as_text"),
    ("x", ["24/11/05", "24/11/06", "24/11/07"], "ambiguous_date"),
    ("date", ["22/01/01", "22/02/01", "23/01/01"], "ambiguous_date"),
    ("x", ["10.11.12", "10.11.13"], "ambiguous_date"),
    ("version", ["10.11.12", "11.11.12"], "implausible_date"),
    ("version", ["2024.1.5", "2024.2.1"], "implausible_date"),
    ("x", ["40-11-18", "45-12-20"], "implausible_date"),
    ("x", ["4512-10-11", "7730-02-03"], "implausible_date"),
    ("x", ["12:30", "3:45"], "implausible_date"),
    ("score", ["21:15", "21:19"], "implausible_date"),
    ("duration", ["01:23:45", "00:10:00"], "implausible_date"),
    ("x", ["1.2.10", "1.3.11"], None),
    ("x", ["10-12", "5-9"], None),
    ("x", ["12345-6789", "20500-0003"], None),
    ("x", ["16:9", "1/2"], None),
    ("x", ["16:10", "16:10", "16:9"], "mixed_values"),
]
CONVERTED_CASES = [
    ("x", ["1,2", "12,5"], [1.2, 12.5]),
    ("price", ["1,2", "3"], [1.2, 3.0]),
    ("x", ["101,102", "1,500"], [101102, 1500]),
    ("x", ["1E5", "2.5"], [100000.0, 2.5]),
    ("x", ["7", "1e-3"], [7.0, 0.001]),
    ("population", ["7", "1e5"], [7.0, 100000.0]),
    ("x", ["1.200.300", "12.500"], [1200300, 12500]),
    ("x", ["1 200", "950"], [1200, 950]),
    ("amount", ["1 200", "4 500"], [1200, 4500]),
    ("balance", ["1", "5-"], [1, -5]),
    ("x", ["5-", "1,200.50"], [-5.0, 1200.5]),
    ("x", ["€1.500", "€12,50"], [1500.0, 12.5]),
    ("x", ["1.500", "2.250"], [1.5, 2.25]),
    ("x", ["25/12/23", "26/12/23"], [date(2023, 12, 25), date(2023, 12, 26)]),
    ("x", ["24/11/05", "98/11/05"], [date(2024, 11, 5), date(1998, 11, 5)]),
    ("x", ["1/1/66", "12/25/85"], [date(1966, 1, 1), date(1985, 12, 25)]),
    ("x", ["1/13/45", "1/13/66"], [date(1945, 1, 13), date(1966, 1, 13)]),
    ("x", ["1/13/45", "1/13/24"], [date(2045, 1, 13), date(2024, 1, 13)]),
    ("born", ["1/13/35", "1/13/24"], [date(1935, 1, 13), date(2024, 1, 13)]),
    ("x", ["9999-12-31"], [date(9999, 12, 31)]),
    ("start", ["12:30", "3:45"], [time(12, 30), time(3, 45)]),
    ("x", ["3:45", "09:30"], [time(3, 45), time(9, 30)]),
]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(file, "_HEAD_BYTES", 256)


def format_csv(name, values, repeat_count=0):
    """Return a file in which `repeat_count` copies of the first value precede `values`."""
    return f"k,{name}\n" + "".join(f'k,"{value}"\n' for value in values[:1] * repeat_count + values)


def clean_file(read, text, *steps, **options):
    return fp.Recipe(*steps, **options).clean(read.write_file(text))


def get_notice_codes(result):
    return [getattr(notice, "code", None) for notice in result.report.notices]


@pytest.mark.parametrize(("name", "values", "code"), TEXT_CASES, ids=str)
@pytest.mark.parametrize("repeat_count", [0, LATE_ROW_COUNT], ids=["small", "late"])
def test_format_without_evidence_stays_text(read, name, values, code, repeat_count):
    result = clean_file(read, format_csv(name, values, repeat_count))
    assert result.data[name].to_list() == values[:1] * repeat_count + values
    assert get_notice_codes(result) == ([code] if code else [])


@pytest.mark.parametrize(("name", "values", "expected"), CONVERTED_CASES, ids=str)
def test_format_with_late_evidence_is_converted(read, name, values, expected):
    actual = read(format_csv(name, values, LATE_ROW_COUNT))[name].to_list()
    assert actual == expected[:1] * LATE_ROW_COUNT + expected
    assert type(actual[-1]) is type(expected[-1])


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_late_decimal_point_is_evidence_against_decimal_commas(read, separator):
    rows = [("picked", "score"), *[('"4,2"', "30")] * LATE_ROW_COUNT, ('"1,10"', "30.5")]
    frame = read("".join(f"{separator.join(row)}\n" for row in rows))
    assert frame.tail(2).rows() == [("4,2", 30.0), ("1,10", 30.5)]


def test_addresses_do_not_set_the_decimal_separator(read):
    assert read("host\tload\n192.168.100.200\t1.234\n").row(0) == ("192.168.100.200", 1.234)


def test_options_convert_without_evidence(read):
    assert read(format_csv("x", ["1,2"]), decimal=",")["x"].to_list() == [1.2]
    assert read(format_csv("x", ["1 200"]), thousands=" ")["x"].to_list() == [1200]
    assert read(format_csv("x", ["1E5", "5-"]), types={"x": "int"})["x"].to_list() == [100000, -5]
    assert read(format_csv("x", ["€1.500", "€990"]), decimal=",")["x"].to_list() == [1500, 990]
    frame = read(format_csv("x", ["24/11/05"]), date_format="%y/%m/%d")
    assert frame["x"].to_list() == [date(2024, 11, 5)]


def test_cast_error_for_ambiguous_values_names_cast_option():
    with pytest.raises(fp.DataError, match="Set `format`") as caught:
        fp.Recipe(fp.Cast({"x": "date"})).clean(pl.DataFrame({"x": ["24/11/05", "24/11/06"]}))
    assert (caught.value.code, caught.value.fields["column"]) == ("ambiguous_date", "x")
    with pytest.raises(fp.DataError) as caught:
        fp.Recipe(fp.Cast({"x": "float"})).clean(pl.DataFrame({"x": ["€1.500", "€990"]}))
    assert caught.value.code == "ambiguous_decimal"


def test_suggest_does_not_cast_lists_or_codes(read):
    path = read.write_file("picked,batch\n" + '"1,2",1E5\n3,100\n"1,10",12E3\n' * 10)
    assert not [step for step in fp.suggest(path).steps if isinstance(step, fp.Cast)]


@pytest.mark.parametrize(
    "values",
    [
        ["3.1", "3.10"],
        ["3", "3.0"],
        ["3", "+3"],
        ["1000", "1,000"],
        ["1000.5", "1.0005e3"],
        ["5", "$5"],
        ["5", "５"],
        ["true", "TRUE"],
        ["2024-01-05", "2024-1-5"],
        ["2024-01-05", "2024-01-05 00:00"],
        ["2024-01-05 09:00", "2024-01-05 9:00"],
        ["2024-01-05 09:00:00.5", "2024-01-05 09:00:00.50"],
    ],
    ids=str,
)
@pytest.mark.parametrize("repeat_count", [0, LATE_ROW_COUNT], ids=["small", "late"])
def test_distinct_key_text_stays_distinct(read, values, repeat_count):
    text = format_csv("v", values, repeat_count).replace('"+3"', "+3").replace('"3"', "3")
    assert clean_file(read, text, fp.Dedupe("v")).data["v"].to_list() == values
    assert clean_file(read, text, fp.Dedupe(), ids="v").data["v"].to_list() == values


def test_group_key_stays_distinct_through_renames(read):
    steps = fp.TidyNames(), fp.Rename({"the_build": "b"}), fp.Impute("n", by="b")
    result = clean_file(read, "The Build,n\n3.1,1\n3.10,9\n3.10,\n", *steps)
    assert result.data.rows() == [("3.1", 1), ("3.10", 9), ("3.10", 9)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2"], [1, 2]),
        (["0.5", "1", "2"], [0.5, 1.0, 2.0]),
        (["1.0", "2.25"], [1.0, 2.25]),
        (["1.50", "2.25"], [1.5, 2.25]),
        (["25/04/2024", "01/05/2024"], [date(2024, 4, 25), date(2024, 5, 1)]),
    ],
    ids=str,
)
def test_key_in_one_notation_is_converted(read, values, expected):
    text = format_csv("v", values, LATE_ROW_COUNT)
    result = clean_file(read, text, fp.Dedupe("v"))
    assert result.data["v"].to_list() == expected
    fitted = fp.Fitted.from_json(result.fitted.to_json())
    assert fitted.clean(read.write_file(text)).data["v"].to_list() == expected


def test_fitted_key_raises_for_non_canonical_text(read):
    fitted = fp.Recipe(fp.Dedupe("v")).fit(read.write_file("v,n\n3.1,1\n3.2,2\n"))
    with pytest.raises(fp.DataError, match=r"3\.10"):
        fp.Fitted.from_json(fitted.to_json()).clean(read.write_file("v,n\n3.1,1\n3.10,2\n"))


def test_pivot_year_is_frozen_by_a_fit(read):
    text = "k,x\nk,1/13/66\n"
    assert read(text, pivot_year=2000)["x"].to_list() == [date(2066, 1, 13)]
    with warnings.catch_warnings(action="ignore"):
        fitted = fp.Recipe().fit(read.write_file(text + "k,1/13/45\n"))
    fitted = fp.Fitted.from_json(fitted.to_json())
    assert fitted.transform({"k": "k", "x": "1/13/46"})["x"] == date(1946, 1, 13)
    assert fitted.clean(read.write_file("k,x\nk,1/13/44\n")).data["x"][0] == date(2044, 1, 13)


def test_version_1_fitted_file_keeps_pivot_year_1970(read):
    document = json.loads(clean_file(read, "k,x\nk,1/13/66\n").fitted.to_json())
    del document["reading"]["columns"]["x"]["pivot_year"]
    fitted = fp.Fitted.from_json(json.dumps(document | {"format_version": 1}))
    assert fitted.transform({"k": "k", "x": "1/13/66"})["x"] == date(2066, 1, 13)


def test_cast_takes_pivot_year():
    frame = pl.DataFrame({"x": ["29/02/00", "01/03/00"]})
    cast = fp.Cast({"x": "date"}, format="%d/%m/%y", pivot_year=1900, errors="null")
    assert fp.Recipe(cast).clean(frame).data["x"].to_list() == [None, date(1900, 3, 1)]


def test_invalid_record_value_has_a_code(read):
    fitted = clean_file(read, "k,x\nk,1\n").fitted
    with pytest.raises(fp.DataError, match=r"'a\. Correct it b'") as caught:
        fitted.transform({"k": "k", "x": "a. Correct it b"})
    assert (caught.value.code, caught.value.fields["column"]) == ("invalid_record_value", "x")
