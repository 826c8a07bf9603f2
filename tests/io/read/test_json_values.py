"""JSON values are read exactly, however the file is split."""

import json
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp
from fastprep.io.read.json import lines

LARGE_INTEGER = 2**53 + 1


@pytest.fixture(params=[20, 1 << 17], ids=["late", "in head"], autouse=True)
def set_sample_size(request, monkeypatch):
    monkeypatch.setattr(lines, "_SAMPLE_BYTES", request.param)


def to_lines(template, numbers):
    return "".join(template.replace("N", str(number)) + "\n" for number in numbers)


@pytest.mark.parametrize(
    "number",
    [
        "1234567890123.456789",
        "-0.1234567890123456789",
        "12345.6789012345678901",
        "98765432109876.543",
        "1700000000000.123",
        "0.30000000000000004",
        "1.234567890123456789e-3",
        "9007199254740993",
        "1" * 45,
        "1e999",
    ],
)
def test_top_level_numbers_match_csv(read, number):
    numbers = ["1.5", "2.25", "3.5", number]
    expected = read("a\n" + to_lines("N", numbers))
    actual = read(to_lines('{"a": N}', numbers), "t.jsonl")
    assert (actual.schema, actual.rows()) == (expected.schema, expected.rows())


@pytest.mark.parametrize("template", ['{"a":[N]}', '{"a":{"b":N}}', '{"a":[{"b":[N,null]}]}'])
@pytest.mark.parametrize(
    "numbers",
    [
        [1.5, 2, 1e-7, LARGE_INTEGER],
        [LARGE_INTEGER, 1, 2, 1.5],
        [1, 0.25, 3, "1234567890123.456789"],
        [2**70, 1, 2, 0.5],
    ],
)
def test_nested_numbers_keep_every_digit(read, template, numbers):
    text = to_lines(template, numbers)
    expected = [json.loads(line, parse_float=Decimal) for line in text.splitlines()]
    assert read(text, "t.jsonl").to_dicts() == expected


def test_nested_numbers_keep_their_types_beside_a_long_one(read):
    text = f'{{"a":{{"id":{LARGE_INTEGER},"x":1e30,"y":1234567890123.456789}}}}\n' * 3
    expected = pl.Struct({"id": pl.Int64, "x": pl.Float64, "y": pl.Decimal(38, 6)})
    assert read(text, "t.jsonl").schema["a"] == expected


def test_numbers_in_text_keep_every_digit(read):
    number = "1234567890123.456789"
    assert read(to_lines('{"a":N}', ['"x"', number]), "t.jsonl")["a"].to_list() == ["x", number]
    actual = read(to_lines('{"a":N}', [1, f'{{"b": [{number}]}}']), "t.jsonl")
    assert actual["a"].to_list() == ["1", f'{{"b": [{number}]}}']
    actual = read(to_lines('{"a":[N]}', [1.5, 2, 3, "1" * 45]), "t.jsonl")
    assert actual["a"].to_list() == [["1.5"], ["2"], ["3"], ["1" * 45]]


@pytest.mark.parametrize(
    "value", [r'"x\ud800y"', r'"\udc00"', r'["\uD800\u0041"]', r'{"\ud800":1}']
)
def test_lone_surrogate_is_a_bad_line(read, value):
    text = to_lines('{"a":N}', ['"first"', value, r'"\ud83d\ude00 \\ud800"'])
    read.assert_raises(text, "line 2", "t.jsonl")
    result = read.clean_with_rejects(text, "t.jsonl", bad_lines="reject")
    assert result.data["a"].to_list() == ["first", "\U0001f600 \\ud800"]
    assert result.rejects.height == 1


def test_undecodable_line_is_fatal_even_when_bad_lines_are_rejected(read):
    with pytest.raises(fp.DataError, match="line 3"):
        read.clean_with_rejects(b'{"a":1}\n{"a"\n{"a":"\xe9"}\n', "t.jsonl", bad_lines="reject")


EMPTY_STRINGS = (
    to_lines('{"text":N,"n":N,"blank":"","nested":{"a":""}}', ['""', "null"])
    + '{"text":" a ","n":5,"blank":""}\n'
)


def test_empty_string_stays_in_text_columns(read):
    assert read(EMPTY_STRINGS, "t.jsonl").to_dict(as_series=False) == {
        "text": ["", None, "a"],
        "n": [None, None, 5],
        "blank": ["", "", ""],
        "nested": [{"a": ""}, {"a": ""}, None],
    }
    assert read(EMPTY_STRINGS, "t.jsonl", missing=[""])["text"].to_list() == [None, None, "a"]


def test_empty_string_stays_after_save_and_load(read):
    path = read.write_file(EMPTY_STRINGS, "t.jsonl")
    fp.Recipe().fit(path).save(saved := read.directory / "fit.json")
    fitted, expected = fp.Fitted.load(saved), read.read_once(path)
    assert fitted.transform(path).collect().equals(expected)
    assert fitted.transform(expected).equals(expected)


def test_blank_csv_field_beside_json_is_missing(read):
    read.write_file('text,n\n ,1\nb,2\n"",3\n', "both/1.csv")
    read.write_file('{"text":"","n":4}\n', "both/2.jsonl")
    assert read.read_once(read.directory / "both")["text"].to_list() == [None, "b", None, ""]
