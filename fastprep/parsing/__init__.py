"""Type inference and parsing for numbers, dates, booleans and null tokens in text."""

from fastprep.parsing.patterns import (
    has_leading_zero,
    is_mostly_numeric,
    is_null_token,
    looks_like_number,
)

__all__ = ["has_leading_zero", "is_mostly_numeric", "is_null_token", "looks_like_number"]
