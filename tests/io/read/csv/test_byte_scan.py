"""Bitmap scans of CSV bytes agree with the `csv` module and with regular expressions."""

import csv
import io
import random
import re

import pytest

from fastprep.io.read.csv import bitmaps, byte_scan
from fastprep.io.read.csv.byte_scan import ByteScan
from fastprep.io.read.csv.grammar import Dialect

DIALECT = Dialect(",", '"')
QUOTED_FIELDS = ["c,d", 'e"', '" "', "f\n,", 'g"\n"h']


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(bitmaps, "BLOCK_BYTES", 64)
    monkeypatch.setattr(byte_scan, "_HEAD_BYTES", 16)


def encode_rows(rows, **options):
    stream = io.StringIO(newline="")
    csv.writer(stream, **options).writerows(rows)
    return stream.getvalue().encode()


@pytest.mark.parametrize("seed", range(8))
def test_row_measurements_agree_with_the_csv_module(seed):
    rng = random.Random(seed)
    fields = ["a", "bb", *(QUOTED_FIELDS if seed > 1 else [])]
    rows = [rng.choices(fields, k=rng.randint(40 * (seed % 2) + 1, 60)) for _ in range(50)]
    scan = ByteScan(encode_rows(rows), DIALECT)
    field_counts, line_numbers = scan.measure_rows()
    assert scan.has_regular_quotes
    assert field_counts.tolist() == [len(row) for row in rows]
    assert scan.count_separators() == sum(len(row) - 1 for row in rows)
    assert line_numbers.tolist() == [
        encode_rows(rows[:index]).count(b"\n") + 1 for index in range(len(rows))
    ]


def test_last_row_end_of_every_prefix():
    rows = [[field, "x" * index] for index, field in enumerate(QUOTED_FIELDS * 3)]
    data, ends = encode_rows(rows), [len(encode_rows(rows[:count])) for count in range(16)]
    for length in range(len(data) + 1):
        scan = ByteScan(data[:length], DIALECT)
        assert scan.has_regular_quotes
        assert scan.ends_in_quotes == data[:length].count(b'"') % 2
        assert scan.find_last_row_end() == max(end for end in ends if end <= length)


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_padded_or_empty_strings_are_detected_at_any_offset(separator, quoting):
    for field in ["a b", 'a "b"', '"\n"', "a,\tb", " a", "a ", "\ta", "a\n", "\r\na", ""]:
        expected = field != field.strip(), not field and quoting == csv.QUOTE_ALL
        for prefix in ([], *(["x" * length] for length in range(55, 66))):
            for row in ([*prefix, field, "z"], [*prefix, "z", field]):
                data = encode_rows([row], delimiter=separator, quoting=quoting)
                scan = ByteScan(data, Dialect(separator, '"'))
                assert scan.find_padded_and_empty_fields() == expected, data


def test_quote_regularity_and_characters_agree_with_regular_expressions():
    rng, field = random.Random(0), '(?:"(?:[^"]|"")*"|[^",\r\n]*)'
    for _ in range(1500):
        text = "x" * rng.randint(55, 64) + "," + "".join(rng.choices('""",,\n\ra\t\0+!', k=7))
        scan = ByteScan(text.encode(), DIALECT)
        closed_text = text + '"' * (text.count('"') % 2)
        is_regular = re.fullmatch(f"(?:{field}[,\r\n])*{field}", closed_text) is not None
        is_literal = not re.search('[,\r\n]"', text)
        assert scan.has_regular_quotes == (is_regular or is_literal), text
        assert (scan.quoted is None) == is_literal
        assert scan.has_lone_cr() == bool(re.search("\r(?!\n)", text))
        assert set(filter(scan.has_character, '\0\t\r +"')) == set(text) & set('\0\t\r +"')
