"""Trims and Unicode-normalizes text, and replaces null tokens with null."""

import unicodedata
from collections.abc import Sequence

import polars as pl

from fastprep.parsing.parse import FIRST_COLUMN, evaluate_on_series

WHITESPACE = " \t\r\n\u00a0\u1680\u200b\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_TRIMMED = FIRST_COLUMN.str.strip_chars(WHITESPACE)
_MAY_BE_PADDED = ((FIRST_COLUMN < "!") | FIRST_COLUMN.str.contains("[ \t\r\n]$")).any()
_STABLE_CHARACTERS = (
    "\x00-\x9f\xa1-\u02ff\u0388-\u0482\u1e00-\u1eff\u2010-\u202e\u20a0-\u20c0\u2100-\u2125"
    "\u3001-\u3029\u3041-\u3096\u309b-\u9fff\uac00-\ud7a3\ufe0f\uff01-\uffef\U0001f300-\U0001faff"
)
"""Common characters that NFC never changes or combines, and of which only ASCII is whitespace."""
_IS_ASCII = (FIRST_COLUMN.str.len_bytes() == FIRST_COLUMN.str.len_chars()).all()
_HAS_UNSTABLE_CHARACTER = FIRST_COLUMN.str.contains(f"[^{_STABLE_CHARACTERS}]").any()


def trim_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip(WHITESPACE))


def trim_strings(
    series: pl.Series,
    composed: bool = False,
    *,
    keep_empty: bool = False,
    may_have_ascii_padding: bool = True,
) -> pl.Series:
    """Strip whitespace and convert to NFC. Empty strings become null, unless `keep_empty`.

    Pass `composed=True` if the text is known to be in NFC and to have only ASCII whitespace.
    """
    # Stripping and normalizing copy every value, so first test whether they are needed.
    if not (composed or evaluate_on_series(series, _IS_ASCII).item()) and (
        evaluate_on_series(series, _HAS_UNSTABLE_CHARACTER).item()
    ):
        series = evaluate_on_series(series, _TRIMMED).str.normalize("NFC")
    elif may_have_ascii_padding and evaluate_on_series(series, _MAY_BE_PADDED).item():
        series = evaluate_on_series(series, _TRIMMED)
    return series if keep_empty else replace_with_null(series, [""])


def replace_with_null(series: pl.Series, values: Sequence[object]) -> pl.Series:
    """Return `series` with each of `values` replaced by null."""
    is_match = series == values[0] if len(values) == 1 else series.is_in(list(values))
    return series.zip_with(~is_match, series.clear(1)) if is_match.any() else series
