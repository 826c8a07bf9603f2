"""Validates regular expression options, and normalizes accents and whitespace."""

from typing import Annotated

import polars as pl
from pydantic import AfterValidator

_ASCII_EQUIVALENTS = {
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
}
_ASCII_EQUIVALENTS |= {old.upper(): new.upper() for old, new in _ASCII_EQUIVALENTS.items()} | {
    "ß": "ss",
    "ı": "i",
}


def _validate_pattern(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError as error:
        cause = next((line for line in str(error).splitlines() if line.startswith("error:")), error)
        raise ValueError(f"It is not a regular expression that Polars supports ({cause})") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_validate_pattern)]


def has_capture_group(pattern: str) -> bool:
    """Return whether `pattern` has a capture group."""
    return len(pl.Series([""]).str.extract_groups(f"(){pattern}").struct.fields) > 1


def strip_accents(text: pl.Expr) -> pl.Expr:
    """Remove diacritics from Latin and Greek letters. In other scripts they distinguish letters."""
    stripped = text.str.normalize("NFD").str.replace_all(r"([\p{Latin}\p{Greek}])\p{Mn}+", "${1}")
    return stripped.str.normalize("NFC").str.replace_many(
        list(_ASCII_EQUIVALENTS), list(_ASCII_EQUIVALENTS.values())
    )


def collapse_whitespace(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars(" ")
