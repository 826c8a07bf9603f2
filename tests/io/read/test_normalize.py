"""Trimming skips work only where stripping and NFC would change nothing."""

import re
import unicodedata

import polars as pl
import pytest

from fastprep.io.read import normalize


def test_stable_characters_never_change_or_combine():
    characters = "".join(map(chr, range(0x20000)))
    stable = set(re.findall(f"[{normalize._STABLE_CHARACTERS}]", characters))
    decompositions = (unicodedata.normalize("NFD", character) for character in characters)
    combining = {character for text in decompositions for character in text[1:]}
    assert not stable & combining
    assert stable & set(normalize.WHITESPACE) == set(" \t\r\n")
    assert all(unicodedata.is_normalized("NFC", character) for character in stable)
    assert not any(map(unicodedata.combining, stable))


@pytest.mark.parametrize(
    "text",
    [
        "a ",
        "\ta",
        "a\r",
        "a\nb\n",
        "東京 ",
        "東京\u3000",
        "\xa0é",
        "か\u3099",
        "e\u0301",
        "\u2126",
        " ",
    ],
)
def test_strings_are_stripped_and_composed(text):
    expected = unicodedata.normalize("NFC", text.strip()) or None
    assert normalize.trim_strings(pl.Series([text, None, "b"])).to_list() == [expected, None, "b"]
