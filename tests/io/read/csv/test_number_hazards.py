"""Byte scans that decide whether Polars can parse numbers natively."""

import random
import re

import polars as pl
import pytest

from fastprep.io.read.csv import fast_parser
from fastprep.io.read.csv.byte_scan import ByteScan
from fastprep.io.read.csv.grammar import Dialect
from fastprep.io.read.csv.number_hazards import find_number_hazards
from fastprep.io.read.open import open_source
from fastprep.io.read.options import ReadOptions


def find_hazards(text, separator=","):
    return find_number_hazards(ByteScan(text.encode(), Dialect(separator, '"')), ".")


@pytest.mark.parametrize("number", ["1.23456789012345678", "0.00123456789012345678"])
def test_18th_significant_digit_is_detected_at_any_offset(number):
    for offset in range(90):
        for field, expected in ((number, True), (number[:-1], False)):
            assert find_hazards(f"{'x' * offset},{field}\n").may_lose_digits == expected


def test_15_byte_number_may_be_extreme_at_any_offset():
    for line_count in range(70):
        assert find_hazards("\n" * line_count + "123456789012345\n").may_be_extreme
        assert not find_hazards("\n" * line_count + "12345678.01\n").may_be_extreme


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("filler_count", [0, 2000])
def test_leading_zero_count_agrees_with_a_regular_expression(separator, filler_count):
    rng = random.Random(filler_count)
    fields = ["007", "0", "0.5", "10", "05/03", '"01"', "a 02", " +03", "0a", *["1"] * filler_count]
    text = f"09{separator}" + separator.join(rng.choices(fields, k=5000)) + "\n"
    expected = len(re.findall(f'(?:^|[{separator}"+])0[0-9]', text))
    assert find_hazards(text, separator).leading_zero_count == expected


def test_dates_and_times_alone_have_no_leading_zero():
    dates = "05/03/2024,01-02-2024 07:05:09,1\n"
    assert find_hazards(dates).leading_zero_count == 0
    assert find_hazards(dates + "x,y,01\n").leading_zero_count == 3


TEXTS = ["05", "+49 30", "No. 07", '"a,05"', '"05"', '" 05"', '"a\n05"', '"a""05"', "a +1", "1+2"]
UNSAFE_NUMBERS = ["007", '"007"', " 007", '" 007"', "+007", "\t 007", "+1234567", '" +1234567"']


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_text_columns_never_hide_an_unsafe_number(read, line_end):
    source = open_source(read.write_file("n,word\n1,a\n2,b\n"), ReadOptions(), scratch=None)
    [task] = source.create_scan_tasks(1 << 20)
    layout = source.fragments[0].layout

    def parse_numbers(number, text):
        data = f"{number},{text}{line_end}7654321,{text}{line_end}".encode()
        return fast_parser.parse_rows(ByteScan(data, layout.dialect), layout, task.plan.columns)[
            "n"
        ]

    for text in TEXTS:
        for number in UNSAFE_NUMBERS:
            assert parse_numbers(number, text).dtype == pl.String, (number, text)
        if text not in ('"a""05"', "a +1"):  # These are not told from a number's.
            assert parse_numbers("1", text).to_list() == [1, 7654321], text


def test_leading_zero_follows_any_quote_character():
    scan = ByteScan(b"1,|007|\n", Dialect(",", "|"))
    assert find_number_hazards(scan, None).leading_zero_count == 1


@pytest.mark.parametrize("character", "-/:")
def test_separator_or_quote_after_two_digits_starts_no_date(read, character):
    path = read.write_file("code,n\n07,1\n12,2\n".replace(",", character))
    source = open_source(path, ReadOptions(separator=character), scratch=None)
    [task] = source.create_scan_tasks(1 << 20)
    assert task.read().frame["code"].to_list() == ["07", "12"]
    scan = ByteScan(f"{character}07{character},1\n".encode(), Dialect(",", character))
    assert find_number_hazards(scan, None).leading_zero_count == 1
