"""Fast paths that collect the evidence of columns in which every value is a plain number."""

import re
from dataclasses import replace

import polars as pl

from fastprep.parsing import numbers, traits
from fastprep.parsing.evidence import (
    MAX_EXAMPLE_COUNT,
    FormatMatchCount,
    TypeEvidence,
    ValueExample,
)
from fastprep.parsing.parse import (
    FIRST_COLUMN,
    HAS_LEADING_ZERO_OR_PLUS,
    evaluate_on_series,
    may_lose_digits,
)
from fastprep.parsing.patterns import (
    THOUSANDS_SEPARATORS,
)

_DECIMAL_COMMA = "^-?(?:0|[1-9][0-9]*),(?:[0-9]{1,2}|[0-9]{4,})$"
"""A comma before three digits may be a thousands separator."""
_FITS_DECIMAL_COMMA = FIRST_COLUMN.str.contains(r"^-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$")
_FLOAT_AGGREGATES = {
    "has_special_text": (HAS_LEADING_ZERO_OR_PLUS | FIRST_COLUMN.str.contains("[a-zA-Z]")).any(),
    "max_length": FIRST_COLUMN.str.len_bytes().max(),
    "scale": (
        FIRST_COLUMN.str.strip_chars_end("0").str.len_bytes()
        - FIRST_COLUMN.str.find(".", literal=True)
    ).max(),
    "comma_match_count": _FITS_DECIMAL_COMMA.sum(),
    "grouped": (_FITS_DECIMAL_COMMA & FIRST_COLUMN.str.contains(".", literal=True)).any(),
    "mismatches": (~_FITS_DECIMAL_COMMA).arg_true().head(MAX_EXAMPLE_COUNT).implode(),
}


def match_plain_numbers(
    series: pl.Series, first: tuple[ValueExample, ...], non_null_count: int
) -> TypeEvidence | None:
    """Return what the full patterns would for plain numbers, or else None."""
    if not first[0].text.lstrip("-").replace(".", "", 1).isdigit():
        return None
    values = series.cast(pl.Int64, strict=False) if "." not in first[0].text else None
    if values is None or values.null_count() > series.null_count():
        values = series.cast(pl.Float64, strict=False)
    if values.null_count() > series.null_count():
        return None
    if values.dtype == pl.Int64:
        return (
            None
            if evaluate_on_series(series, HAS_LEADING_ZERO_OR_PLUS).any()
            else collect_integer_evidence(values, first)
        )
    has_special_text, max_length, scale, comma_match_count, grouped, rows = (
        series.to_frame().select(**_FLOAT_AGGREGATES).row(0)
    )
    if (
        has_special_text
        or comma_match_count == non_null_count
        or (max_length > numbers.EXACT_DIGITS and may_lose_digits(series, values).any())
    ):
        return None
    mismatches = tuple(ValueExample(row + 1, series[row]) for row in rows)
    comma = FormatMatchCount(
        comma_match_count, mismatches, variants=frozenset(["."] if grouped else [])
    )
    integer_digit_count = len(str(int(numbers.get_max_magnitude(values))).lstrip("0"))
    point = replace(
        describe_notation(series, "."),
        count=non_null_count,
        integer_digit_count=integer_digit_count,
        scale=scale - 1,
    )
    return TypeEvidence(non_null_count, first, {".": point, ",": comma})


def match_decimal_commas(
    series: pl.Series, first: tuple[ValueExample, ...], non_null_count: int
) -> TypeEvidence | None:
    """Return what the full patterns would for numbers like `-12,5`, or else None."""
    if not re.match(_DECIMAL_COMMA, first[0].text):
        return None
    is_plain = series.str.contains(_DECIMAL_COMMA) & (
        series.str.len_bytes() <= numbers.EXACT_DIGITS
    )
    if not is_plain.all():
        return None
    integers, fractions = series.str.split_exact(",", 1).struct.unnest()
    matches = replace(
        describe_notation(series.drop_nulls(), ","),
        count=non_null_count,
        integer_digit_count=numbers.get_max_magnitude(
            integers.str.strip_chars_start("-0").str.len_bytes()
        ),
        scale=numbers.get_max_magnitude(fractions.str.strip_chars_end("0").str.len_bytes()),
    )
    return TypeEvidence(non_null_count, first, {",": matches})


def collect_integer_evidence(values: pl.Series, first: tuple[ValueExample, ...]) -> TypeEvidence:
    """Return the evidence for the plain digits from which the integers `values` were parsed."""
    value_count, max_magnitude = (
        len(values) - values.null_count(),
        numbers.get_max_magnitude(values),
    )
    is_present = {
        "fine": max_magnitude > 2**53,
        "bare_integer": max_magnitude > 0,
        "leading_minus": (values < 0).any(),
    }
    names = frozenset(name for name in is_present if is_present[name])
    matches = FormatMatchCount(
        value_count, traits=names, integer_digit_count=len(str(max_magnitude))
    )
    return TypeEvidence(value_count, first, dict.fromkeys(THOUSANDS_SEPARATORS, matches))


def describe_notation(texts: pl.Series, decimal: str) -> FormatMatchCount:
    """Return the traits and scales of the numbers in `texts`, with a count of 0."""
    aggregates = traits.build_number_traits(decimal) | {"scales": traits.build_scales(decimal)}
    row = texts.unique().to_frame("text").select_seq(**aggregates).row(0, named=True)
    scales = frozenset(row.pop("scales"))
    return FormatMatchCount(traits=frozenset(name for name in row if row[name]), scales=scales)
