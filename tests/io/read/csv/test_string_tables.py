"""Titles, units and second tables, where no column type shows which line is the header."""

import pytest

import fastprep as fp

PEOPLE = "name,city\nAnn,Ely\nBob,Rye\n"
PRODUCTS = "product,color\npen,red\nink,blue\n"


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (path := tmp_path / "input.csv").write_text(text)
        return fp.Recipe().clean(path, **options).data

    return read


@pytest.mark.parametrize("separator", ";|\t,")
def test_one_word_title_is_skipped(read_text, separator):
    actual = read_text("Customers\nName;City\nAnn;Ely\nBob;Rye\n".replace(";", separator))
    assert actual.to_dict(as_series=False) == {"Name": ["Ann", "Bob"], "City": ["Ely", "Rye"]}


@pytest.mark.parametrize("units", ["-,-,-", "---,---,---", ",-,-", "–,–,–"])
def test_units_row_of_dashes_is_skipped(read_text, units):
    assert read_text(f"id,a,b\n{units}\n1,2,3\n4,5,6\n").rows() == [(1, 2, 3), (4, 5, 6)]


def test_recurring_rows_of_dashes_are_nulls(read_text):
    actual = read_text("a,b\n-,-\n1,2\n-,-\n")
    assert actual.rows() == [(None, None), (1, 2), (None, None)]


@pytest.mark.parametrize("first", [PEOPLE, "name,age\nAnn,1\nBob,2\n"])
@pytest.mark.parametrize("extra_row_count", [0, 40_000])
def test_second_table_of_strings_is_an_error(read_text, first, extra_row_count):
    text = first + (first.splitlines()[-1] + "\n") * extra_row_count + "\n" + PRODUCTS
    with pytest.raises(fp.DataError, match="table_number") as caught:
        read_text(text)
    assert caught.value.code in ("multiple_tables", "second_table")
    assert read_text(text, table_number=2).rows() == [("pen", "red"), ("ink", "blue")]
    assert read_text(text, table_number=1).height == 2 + extra_row_count


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        (PEOPLE + "\nCy,Kansas City\nDi,Ely\n", 4),
        ("field,kind\nname,label\nage,number\n\ncity,category\nzip,code\n", 4),
    ],
    ids=["values", "data dictionary"],
)
def test_rows_after_an_empty_line_stay_rows(read_text, text, row_count):
    assert read_text(text).height == row_count
