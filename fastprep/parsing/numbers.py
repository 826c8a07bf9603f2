"""Polars expressions that parse numbers from text."""

import re
from typing import Any

import polars as pl

from fastprep.parsing.column_format import SIGN_NOTATIONS, ColumnFormat
from fastprep.parsing.patterns import (
    LEADING_ZERO_OR_PHONE,
    MINUS_SIGNS,
    SPACES,
    build_digits_pattern,
    build_signed_pattern,
)

INFINITY = "^[-+]?(?i:inf|infinity)$"
_SIGN_PATTERNS = {"trailing_minus": f"[0-9][{MINUS_SIGNS}]$", "parentheses": r"^\([0-9]"}
EXACT_DIGITS = 15
"""Float64 preserves any number with this many significant digits."""
LARGE_MAGNITUDE = 1e11
"""From this magnitude, 16 or 17 digits may be an exact amount rather than round-off error."""


def get_max_magnitude(values: pl.Series) -> Any:
    """Return the largest absolute value, or 0 if there is none."""
    bounds: Any = values.min() or 0, values.max() or 0
    return max(-bounds[0], bounds[1])


def normalize_number(text: pl.Expr, column_format: ColumnFormat) -> pl.Expr:
    """Normalize `text` to a sign, digits, a point and an exponent; null if it is not a number."""
    units = [re.escape(column_format.currency)] if column_format.currency else []
    if (
        accepts_percent := column_format.parse_mode == "requested"
        and not column_format.dtype.is_integer()
    ):
        units.append("%")
    unit = f"(?:{'|'.join(units)})" if units else None
    pattern = build_signed_pattern(
        build_digits_pattern(column_format.decimal, column_format.thousands), unit
    )
    is_valid = text.str.contains(f"{pattern}|{INFINITY}")
    if column_format.parse_mode != "requested":
        is_valid &= ~text.str.contains(LEADING_ZERO_OR_PHONE)
    if column_format.parse_mode == "inferred":
        for notation in SIGN_NOTATIONS - column_format.notations:
            is_valid &= ~text.str.contains(_SIGN_PATTERNS[notation])
    if column_format.is_key:
        is_valid &= text.str.contains(_build_key_pattern(column_format))
    signed = (
        text.str.replace(column_format.currency, "", literal=True)
        if column_format.currency
        else text
    )
    is_negative = signed.str.contains(f"^[{SPACES}]*[{MINUS_SIGNS}(]|[{MINUS_SIGNS}][{SPACES}]*$")
    digits = signed.str.strip_chars(f"{SPACES}{MINUS_SIGNS}+()%")
    replacements = dict.fromkeys(column_format.thousands, "") | {
        column_format.decimal: ".",
        "−": "-",
    }
    digits = digits.str.replace_many(replacements)
    if accepts_percent:  # Exact, whereas dividing by 100 would round twice.
        digits = (
            pl.when(text.str.contains("%", literal=True)).then(digits + "e-2").otherwise(digits)
        )
    return pl.when(is_valid).then(pl.when(is_negative).then("-" + digits).otherwise(digits))


def _build_key_pattern(column_format: ColumnFormat) -> str:
    """Return the pattern of a key's canonical text. A fitted key also takes `3.0` for `3`."""
    if column_format.key_scale:
        fraction = f"[0-9]{{{column_format.key_scale}}}"
    else:
        fraction = "0" if column_format.dtype.is_integer() else "(?:0|[0-9]*[1-9])"
    return f"^-?[0-9]+(?:[{column_format.decimal}]{fraction})?$"


def cast_normalized_number(plain: pl.Expr, column_format: ColumnFormat) -> pl.Expr:
    """Cast the result of `normalize_number`; null if the data type would lose digits."""
    dtype, has_exponent = column_format.dtype, plain.str.contains("[eE]")
    rounded = plain.cast(pl.Float64, strict=False)
    if dtype.is_float():
        value = plain.cast(dtype, strict=False)
        is_valid = value.is_finite() | plain.str.contains(INFINITY)
        return pl.when(
            is_valid
            if column_format.parse_mode == "requested"
            else is_valid & ~exceeds_float_precision(plain)
        ).then(value)
    if isinstance(dtype, pl.Decimal):
        value = plain.cast(dtype, strict=False)
        return pl.when(compute_scale(plain) <= dtype.scale).then(value)
    if column_format.parse_mode == "inferred":
        return plain.cast(dtype, strict=False)
    # Unless the user set the type, 1.000 may mean one thousand.
    zero_fraction = r"\.0*$" if column_format.parse_mode == "requested" else r"\.(?:0{0,2}|0{4,})$"
    is_integral = has_exponent & (rounded == rounded.floor()) & (rounded.abs() < 2**53)
    return pl.coalesce(
        plain.str.replace(zero_fraction, "").cast(dtype, strict=False),
        pl.when(is_integral).then(rounded.cast(dtype, strict=False)),
    )


def exceeds_float_precision(plain: pl.Expr) -> pl.Expr:
    """Return whether Float64 would lose a digit of the normalized number `plain`."""
    digits = _extract_significant_digits(plain)
    digit_count = digits.str.len_bytes()
    rounded = plain.cast(pl.Float64, strict=False)
    is_altered = (rounded.abs() >= LARGE_MAGNITUDE) & (
        _extract_significant_digits(rounded.cast(pl.String)) != digits
    )
    is_lossy = (
        (digit_count > 17) | ((digit_count > EXACT_DIGITS) & is_altered) | (rounded.abs() > 2**53)
    )
    return is_lossy & ~plain.str.contains("[a-zA-Z]")


def compute_scale(plain: pl.Expr) -> pl.Expr:
    """Return the number of decimal places that the normalized number `plain` needs."""
    mantissa = plain.str.replace("[eE].*", "").str.strip_chars_end("0")
    fraction_length = (
        mantissa.str.len_bytes().cast(pl.Int64) - mantissa.str.find(".", literal=True) - 1
    )
    exponent = plain.str.extract("[eE](.*)").cast(pl.Int32, strict=False)
    return (fraction_length.fill_null(0) - exponent.fill_null(0)).clip(0)


def _extract_significant_digits(plain: pl.Expr) -> pl.Expr:
    return plain.str.replace(".", "", literal=True).str.strip_chars("-+0")
