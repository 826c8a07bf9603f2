"""The fast paths of type inference give the same answers as the full patterns."""

import random

import polars as pl
import pytest

from fastprep.parsing import matching, plain_numbers, words

OTHER_VALUES = ["1,234", "12", "01,5", "1.5", "1.234,5", "NA", "1,", "1234567890123,456789"]


@pytest.mark.parametrize("seed", range(24))
def test_decimal_commas_give_the_evidence_of_all_formats(seed):
    rng = random.Random(seed)
    values = [
        f"{rng.choice(['', '-'])}{rng.choice([0, 1, 10, 7005])},"
        + rng.choice(["0", "5", "10", "00", "0250", "123456"])
        for _ in range(rng.randint(1, 5))
    ]
    series = pl.Series([None, *values, *OTHER_VALUES[seed : seed + 1]])
    expected = matching._match_all_formats(series, len(series) - 1, False, None)
    actual = plain_numbers.match_decimal_commas(series, expected.first_examples, len(series) - 1)
    assert actual == (None if seed < len(OTHER_VALUES) else expected)


@pytest.mark.parametrize("seed", range(6))
def test_number_shapes_give_the_evidence_of_their_values(monkeypatch, seed):
    rng = random.Random(seed)

    def generate_digits():
        return "".join(rng.choices("0029", k=rng.choice([1, 2, 3, 3, 7, 9, 16])))

    values = [
        rng.choice(["", "", "-", "+"])
        + rng.choice(".....,").join(generate_digits() for _ in range(rng.randint(1, 2)))
        for _ in range(rng.choice([2, 8, 60]))
    ]
    series = pl.Series([*values, None, *rng.sample([*OTHER_VALUES, "１２", "$5", "2e999"], 2)])
    actual = matching._match_numbers(series, seed % 2)
    monkeypatch.setattr(matching, "_NUMBER_SHAPE", pl.first())
    assert actual == matching._match_numbers(series, seed % 2)


def test_plain_patterns_agree_with_the_full_pattern():
    rng = random.Random(0)
    tokens = ["1", "05", "12", "2024", *",./-_;|@:e", "kr", "x", "jan", " "]
    texts = ["".join(rng.choices(tokens, k=rng.randint(1, 5))) + "0" for _ in range(5000)]
    for text in [*texts, "31/01/2024", "31.01-2024", "id_0", "-3,25"]:
        assert words.is_word(text) == (not words._compile_value_pattern().match(text)), text
