"""Files with different decimal separators are parsed correctly, or stay text."""

import polars as pl
import pytest
import xlsxwriter

import fastprep as fp

ROW_COUNT = 12_000
"""More rows than type inference samples."""
MIXED_SEPARATOR_CASES = [
    (["a;b\n1,5;x\n", "a,b\n1.234,y\n"], [1.5, 1.234]),
    (["a,b\n1.234,y\n", "a;b\n1,5;x\n"], [1.234, 1.5]),
    (["a\tb\n1,5\tx\n", "a,b\n1.234,y\n"], [1.5, 1.234]),
    (["a,b\n1.234,y\n", "a\tb\n2.5\tx\n"], [1.234, 2.5]),
    (["a;b\n1,5;2,5\n", "a;b\n1.234;2.5\n"], [1.5, 1.234]),
    (["a;b\n1.234;2,5\n", "a;b\n1.234;2.5\n"], [1234, 1.234]),
    (["a;b\n1.000,5;x\n", 'a,b\n"2,000.5",y\n', "a|b\n7|z\n"], [1000.5, 2000.5, 7]),
    (["a;b\n1,5;x\n", "a,b\n2.5,y\n", "a;b\n1.234;z\n"], [1.5, 2.5, 1234]),
    (["a;b\n" + "1.000,5;2,5\n" * ROW_COUNT, "a;b\n1.234;2.5\n"], [1000.5] * ROW_COUNT + [1.234]),
]


@pytest.mark.parametrize(
    ("texts", "expected"), MIXED_SEPARATOR_CASES, ids=range(len(MIXED_SEPARATOR_CASES))
)
def test_each_file_is_read_with_its_own_separator(read, texts, expected):
    files = [read.write_file(text) for text in texts]
    assert read.read_once(files)["a"].to_list() == expected
    assert read.read_once(files, types={"a": "float"})["a"].to_list() == expected
    fp.Recipe().fit(files).save(saved := read.directory / "fitted.json")
    assert fp.Fitted.load(saved).transform(files).collect()["a"].to_list() == expected


def test_fit_on_mixed_separators_requires_decimal_for_ambiguous_file(read):
    point, comma = read.write_file("a,b\n2.5,y\n"), read.write_file("a;b\n1.000,5;x\n")
    read.read_once([point, comma])
    assert f"decimal comma in {str(comma)!r}" in read.notices
    fitted, ambiguous = fp.Recipe().fit([point, comma]), read.write_file("a;b\n1.234;x\n")
    assert fitted.transform(comma).collect()["a"].to_list() == [1000.5]
    with pytest.raises(fp.DataError) as caught:
        fitted.transform(ambiguous).collect()
    error = caught.value
    assert (error.code, error.fields["file"]) == ("unknown_decimal_separator", str(ambiguous))
    assert fitted.transform(ambiguous, decimal=",").collect()["a"].to_list() == [1234]


@pytest.mark.parametrize(
    "texts",
    [
        ("a,b\n1.5,y\n", "a;b\n1.234;x\n"),
        ("a;b\n1,234;x\n", "a,b\n1.5,y\n"),
        ("a;b\n1,5;1,5\n", "a;b\n1;2.5\n", "a;b\n1.234;1\n"),
    ],
    ids=range(3),
)
def test_ambiguous_file_leaves_the_column_as_text(read, texts):
    files = [read.write_file(text) for text in texts]
    assert read.read_once(files)["a"].dtype == pl.String
    assert "the files have different" in read.notices
    with pytest.raises(fp.DataError, match="the files have different"):
        read.read_once(files, types={"a": "float"})


@pytest.mark.parametrize("other", ["a,b\n1.234,2.5\n", "a;b\n1.234;2.5\n"])
def test_cast_raises_on_mixed_separators(read, other):
    with pytest.raises(fp.DataError, match="the files have different"):
        fp.Recipe(fp.Cast({"a": "float"})).clean(
            [read.write_file("a;b\n1,5;2,5\n"), read.write_file(other)]
        )


@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"thousands": "."}])
def test_typed_numbers_keep_their_value_beside_decimal_commas(read, options):
    pl.DataFrame({"a": [1.234], "b": ["y"]}).write_parquet(typed := read.directory / "t.parquet")
    assert read.read_once([read.write_file("a;b\n1,5;x\n"), typed], **options)["a"].to_list() == [
        1.5,
        1.234,
    ]


def write_workbook(path, values):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", *values])
        sheet.write_column(0, 1, ["b", *"x" * len(values)])
    return path


def test_workbook_numbers_keep_their_value_beside_decimal_commas(read):
    numbers = write_workbook(read.directory / "numbers.xlsx", [1.234, 2.345])
    assert read.read_once(numbers, decimal=",")["a"].to_list() == [1.234, 2.345]
    fitted = fp.Recipe().fit(read.write_file("a;b\n1.000,5;x\n"))
    assert fitted.transform(numbers).collect()["a"].to_list() == [1.234, 2.345]
    mixed = write_workbook(read.directory / "mixed.xlsx", [1.234, "2,5", "3.000"])
    assert read.read_once(mixed)["a"].to_list() == [1.234, 2.5, 3000]
