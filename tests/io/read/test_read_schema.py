"""A fitted recipe reads later inputs with the types and formats of its training input."""

from datetime import date

import polars as pl
import pytest

import fastprep as fp
from fastprep.messages import Option

TRAINING_CSV = "size;price;day;code\n4;1,5;25/07/2031;007\n6;2,25;26/07/2031;?\n"
RECORD = {"size": 8, "price": 1.234, "day": date(2024, 4, 3), "code": "12"}


@pytest.fixture
def fitted(read):
    return fp.Fitted.from_json(
        fp.Recipe(read={"missing": "?"}).fit(read.write_file(TRAINING_CSV)).to_json()
    )


def test_a_later_file_is_read_the_same_way(read, fitted):
    later = read.write_file("CODE;size;day;price;more\n12;8,0;03/04/2024;1,234;1\n?;;;;2\n")
    result = fitted.clean(later)
    assert result.data.to_dicts() == [RECORD | {"more": 1}, dict.fromkeys(RECORD) | {"more": 2}]
    assert "'more'" in str(result.report.notices)


@pytest.mark.parametrize(
    ("column", "value"),
    [("size", "large"), ("size", "1.000"), ("size", "08"), ("price", "1.5"), ("day", "07/25/2031")],
)
def test_invalid_value_raises_or_is_rejected(read, fitted, column, value):
    row = dict.fromkeys(RECORD, "") | {"code": "x", column: value}
    later = read.write_file(TRAINING_CSV + ";".join(row.values()) + "\n")
    with pytest.raises(fp.DataError, match=rf"{later.name}, row 3.*'{value}'") as caught:
        fitted.clean(later)
    assert (caught.value.code, caught.value.fields["column"]) == ("invalid_value", column)
    options = [part.name for part in caught.value.message.parts if isinstance(part, Option)]
    integer_remedy = ["types"] if column == "size" else []
    assert options == [*integer_remedy, "missing", "bad_values"]
    assert fitted.clean(later, bad_values="reject").report.rows_rejected == 1
    with pytest.raises(fp.DataError, match=rf"'{column}'.*'{value}'"):
        fitted.transform(RECORD | {column: value})


def test_absent_column_raises(read, fitted):
    with pytest.raises(fp.DataError) as caught:
        fitted.clean(read.write_file("size;price;code\n4;1,5;a\n"))
    assert (caught.value.code, caught.value.fields["columns"]) == ("missing_columns", ["day"])
    with pytest.raises(fp.DataError) as caught:
        fitted.transform({"size": 1, "price": 1.0, "day": None})
    assert (caught.value.code, caught.value.fields["columns"]) == ("missing_columns", ["code"])


def test_typed_values_are_converted_only_without_loss(fitted):
    frame = pl.DataFrame([RECORD | {"size": 8.0, "code": 12}])
    assert fitted.transform(frame).to_dicts() == [RECORD]
    for change in ({"size": 8.5}, {"price": 2**53 + 1}, {"size": True}, {"day": 5}):
        for data in (RECORD | change, pl.DataFrame([RECORD | change])):
            with pytest.raises(fp.DataError, match=f"'{next(iter(change))}'"):
                fitted.transform(data)


def test_a_record_is_read_like_a_row(fitted):
    text_record = {"SIZE": " 8 ", "price": "1,234", "day": "03/04/2024", "code": " 12", "more": [1]}
    assert fitted.transform(text_record) == RECORD | {"more": [1]}
    assert fitted.transform(RECORD | {"code": "?", "size": float("nan")})["code"] is None


def test_fitted_on_a_frame_and_applied_to_a_file(read):
    frame = pl.DataFrame([RECORD]).cast({"size": pl.UInt8, "code": pl.Categorical})
    assert fp.Recipe().fit(frame).clean(read.write_file(frame.write_csv())).data.equals(frame)


def test_fit_stores_that_there_is_no_header(read):
    fitted = fp.Recipe().fit(read.write_file("a,1\nb,2\n"))
    assert fitted.clean(read.write_file("c,NA\n")).data.rows() == [("c", None)]
