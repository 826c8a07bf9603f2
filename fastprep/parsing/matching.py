"""Count the values of a text column that match each number, date and boolean format."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import polars as pl

from fastprep.parsing import dates, numbers, traits
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.evidence import (
    BOOL,
    MAX_EXAMPLE_COUNT,
    FormatMatchCount,
    TypeEvidence,
    ValueExample,
)
from fastprep.parsing.parse import (
    BOOLEANS,
    FIRST_COLUMN,
    evaluate_on_series,
    normalize_full_width,
    parse_column,
)
from fastprep.parsing.patterns import (
    ANY_NUMBER,
    CURRENCY,
    LEADING_ZERO_OR_PHONE,
    THOUSANDS_SEPARATORS,
    is_null_token,
)
from fastprep.parsing.plain_numbers import (
    describe_notation,
    match_decimal_commas,
    match_plain_numbers,
)
from fastprep.parsing.words import is_word

_SAMPLE_SIZE = 24
_MAX_DATE_PATTERNS = 8
_ISO_DATETIME = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?Z?)?"
)


def collect_evidence(
    series: pl.Series, *, is_type_requested: bool = False, date_format: str | None = None
) -> TypeEvidence:
    """Count format matches in trimmed text. With `is_type_requested`, `007` and `12%` match."""
    non_null_count = len(series) - series.null_count()
    if not non_null_count:
        return TypeEvidence()
    sample = [
        ValueExample(row, text)
        for row, text in enumerate(series.head(_SAMPLE_SIZE).to_list(), 1)
        if text
    ]
    if len(sample) < min(non_null_count, 2 * MAX_EXAMPLE_COUNT):
        rows = series.is_not_null().arg_true().head(_SAMPLE_SIZE).to_list()
        sample = [ValueExample(row + 1, series[row]) for row in rows]
    if not date_format:
        first = tuple(
            ValueExample(example.row, example.text[:60]) for example in sample[:MAX_EXAMPLE_COUNT]
        )
        if evidence := match_plain_numbers(series, first, non_null_count):
            return evidence
        if evidence := match_decimal_commas(series, first, non_null_count):
            return evidence
        if not is_type_requested and _is_mostly_words([example.text for example in sample]):
            return TypeEvidence(non_null_count, first)
        if matches_by_format := _match_single_format(series, first[0].text):
            return TypeEvidence(non_null_count, first, matches_by_format)
    return _match_all_formats(series, non_null_count, is_type_requested, date_format)


def _match_single_format(series: pl.Series, first_value: str) -> dict[str, FormatMatchCount] | None:
    """Fast path: return the matches of a column of only ISO dates or only booleans, or None."""
    count = len(series) - series.null_count()
    if first_value in BOOLEANS:
        matches_all = series.is_in(list(BOOLEANS)).sum() == count
        return (
            {BOOL: FormatMatchCount(count, variants=frozenset(series.drop_nulls().unique()))}
            if matches_all
            else None
        )
    if (
        not _ISO_DATETIME.fullmatch(first_value)
        or (series.str.len_bytes() != len(first_value)).any()
    ):
        return None
    [day], time_format = dates.find_date_formats(first_value)
    dtype = pl.Datetime("us") if time_format else pl.Date()
    values = parse_column(series, ColumnFormat(dtype, formats=(day + time_format,)))[0]
    if (
        values.null_count() > series.null_count()
        or not evaluate_on_series(values, dates.fits_nanoseconds(FIRST_COLUMN)).all()
    ):
        return None
    return {
        day: replace(
            _count_dates(series, values, day + time_format), variants=frozenset([time_format])
        )
    }


def _match_all_formats(
    series: pl.Series, non_null_count: int, is_type_requested: bool, date_format: str | None
) -> TypeEvidence:
    if may_have_words := not evaluate_on_series(series, _STARTS_WITH_DIGIT).all():
        series = evaluate_on_series(series, _WITHOUT_NULL_TOKENS)
    value_count = len(series) - series.null_count()
    matches_by_format: dict[str, FormatMatchCount] = {}
    currencies: frozenset[str] = frozenset()
    if date_format:
        time_zone = "UTC" if dates.is_zoned(date_format) else None
        dtype = pl.Datetime("us", time_zone) if dates.has_day(date_format) else pl.Time()
        column_format = ColumnFormat(dtype, formats=(date_format,))
        option_matches = _count_dates(series, parse_column(series, column_format)[0], date_format)
        matches_by_format[date_format] = replace(option_matches, variants=frozenset([""]))
    for match_formats in (_match_dates, _match_booleans) if may_have_words else (_match_dates,):
        if all(matches.count < value_count for matches in matches_by_format.values()):
            matches_by_format |= {
                key: matches for key, matches in match_formats(series).items() if matches.count
            }
    if value_count and all(
        matches.count < value_count
        for key, matches in matches_by_format.items()
        if key != date_format
    ):
        numeric, currencies = _match_numbers(series, is_type_requested)
        matches_by_format |= numeric
    matches_by_format = {
        key: matches for key, matches in matches_by_format.items() if matches.count
    }
    first = _collect_examples(series, series.is_not_null())
    return TypeEvidence(
        value_count, first, matches_by_format, currencies, non_null_count - value_count
    )


_STARTS_WITH_DIGIT = (FIRST_COLUMN >= "0") & (FIRST_COLUMN < ":")
_WITHOUT_NULL_TOKENS = pl.when(~is_null_token(FIRST_COLUMN)).then(FIRST_COLUMN)


def _is_mostly_words(sample: list[str]) -> bool:
    min_word_count = max(MAX_EXAMPLE_COUNT, len(sample) // 2) + 1
    return len(list(islice(filter(is_word, sample), min_word_count))) == min_word_count


def _collect_examples(series: pl.Series, mask: pl.Series) -> tuple[ValueExample, ...]:
    rows = mask.arg_true().head(MAX_EXAMPLE_COUNT).to_list()
    return tuple(ValueExample(row + 1, series[row][:60]) for row in rows)


def _count_matches(series: pl.Series, match_mask: pl.Series) -> FormatMatchCount:
    count = int(match_mask.sum())
    if count == len(series) - series.null_count():
        return FormatMatchCount(count)
    return FormatMatchCount(
        count, _collect_examples(series, series.is_not_null() & ~match_mask.fill_null(False))
    )


def _match_booleans(series: pl.Series) -> dict[str, FormatMatchCount]:
    match_mask = series.str.to_lowercase().is_in(list(BOOLEANS))
    return {
        BOOL: replace(
            _count_matches(series, match_mask),
            variants=frozenset(series.filter(match_mask).unique()),
        )
    }


def _count_dates(series: pl.Series, values: pl.Series, date_format: str) -> FormatMatchCount:
    """Count the strings in `series` that `date_format` parsed to non-null `values`."""
    match_mask = values.is_not_null()
    texts, values = series.filter(match_mask), values.drop_nulls()
    matches = replace(_count_matches(series, match_mask), traits=traits.find_date_traits(texts))
    if values.dtype != pl.Time and traits.has_plausible_year(values):
        matches = replace(matches, traits=matches.traits | {"plausible_year"})
    if dates.has_two_digit_year(date_format):
        matches = replace(matches, years=frozenset((values.dt.year() % 100).unique()))
    if "%.f" in date_format:
        suffixes = texts.str.splitn(":", 3).struct.field("field_2").unique()
        digits = suffixes.str.extract(r"^[0-9]{2}\.([0-9]+)")
        padding = frozenset(["padded_fraction"] if digits.str.ends_with("0").any() else [])
        scales = frozenset(digits.str.len_bytes().fill_null(0).unique())
        matches = replace(matches, traits=matches.traits | padding, scales=scales)
    if dates.is_zoned(date_format):
        matches = replace(matches, offsets=traits.find_offsets(texts))
    return matches


def _match_dates(series: pl.Series) -> dict[str, FormatMatchCount]:
    """Repeatedly try the candidate formats of the first value that no format has matched."""
    if not series.str.contains(dates.ANY_DATE).any():
        return {}
    all_values, series = series, series.drop_nulls().unique(maintain_order=True)
    match_masks: dict[str, pl.Series] = {}
    matches_by_format: dict[str, FormatMatchCount] = {}
    unmatched = series.filter(series.str.contains(dates.ANY_DATE))
    for _ in range(_MAX_DATE_PATTERNS):
        if unmatched.is_empty():
            break
        example = unmatched[0]
        day_formats, time_format = dates.find_date_formats(example)
        unmatched = unmatched.filter(unmatched != example)
        for day in day_formats:
            dtype = pl.Datetime("us") if time_format else pl.Date()
            column_format = ColumnFormat(dtype if day else pl.Time(), formats=(day + time_format,))
            parsed = parse_column(
                series.str.replace(r"(:..\.[0-9]{6})[0-9]+", "$1") if time_format else series,
                column_format,
            )[0]
            if parsed.null_count() < len(parsed):
                match_masks[day] = parsed.is_not_null() | match_masks.get(day, False)
                is_out_of_range = (
                    day
                    and not evaluate_on_series(parsed, dates.fits_nanoseconds(FIRST_COLUMN)).all()
                )
                range_traits = frozenset(["distant"] if is_out_of_range else [])
                matches = _count_dates(series, parsed, day + time_format)
                matches += FormatMatchCount(traits=range_traits, variants=frozenset([time_format]))
                matches_by_format[day] = matches_by_format.get(day, FormatMatchCount()) + matches
                unparsed_mask = parsed.is_null() & series.is_not_null()
                unmatched = unmatched.filter(
                    unmatched.is_in(series.filter(unparsed_mask).implode())
                )
    has_time = any(any(matches.variants) for matches in matches_by_format.values())
    has_nanoseconds = has_time and series.str.contains(dates.FINER_THAN_MICROSECONDS).any()
    precision_traits = frozenset(["nanoseconds"] if has_nanoseconds else [])
    return {
        day: _count_matches(all_values, all_values.is_in(series.filter(match_masks[day]).implode()))
        + replace(matches, count=0, mismatches=(), traits=matches.traits | precision_traits)
        for day, matches in matches_by_format.items()
    }


_NUMBER_SHAPE = (
    pl.when(
        FIRST_COLUMN.str.len_bytes() <= numbers.EXACT_DIGITS,
        FIRST_COLUMN.str.contains(r"^[-+]?[0-9]+(?:\.[0-9]+)?$"),
    )
    .then(FIRST_COLUMN.str.replace_many(list("23456789"), ["1"] * 8))
    .otherwise(FIRST_COLUMN)
)
"""The evidence of a short, ungrouped number depends only on which of its digits are zero."""


def _match_numbers(
    all_values: pl.Series, is_type_requested: bool
) -> tuple[dict[str, FormatMatchCount], frozenset[str]]:
    """Match each distinct shape once, since the patterns take microseconds for each value."""
    shapes = evaluate_on_series(all_values, _NUMBER_SHAPE)
    series = distinct_shapes = shapes.drop_nulls().unique()
    if has_wide_digits := series.str.contains("[０-９]").any():
        series, all_values = normalize_full_width(series), normalize_full_width(all_values)
    without_percent = (
        series.str.strip_suffix("%").str.strip_chars() if is_type_requested else series
    )
    number_mask = without_percent.str.contains(f"{ANY_NUMBER}|{numbers.INFINITY}")
    if not is_type_requested:
        number_mask &= ~series.str.contains(LEADING_ZERO_OR_PHONE)
    if not number_mask.any():
        return {}, frozenset()
    with_currency = without_percent.filter(number_mask & without_percent.str.contains(CURRENCY))
    currencies = frozenset(with_currency.str.extract(CURRENCY, 0).unique())
    text = evaluate_on_series(
        series.zip_with(number_mask, series.clear(1)), FIRST_COLUMN.alias("text")
    )
    if currencies:
        text = (
            text.str.replace(CURRENCY, "")
            .str.strip_chars()
            .str.replace(r"^([-−–+(])\s+|\s+(\))$", "$1$2")
        )
    matches_by_format = {}
    for decimal in THOUSANDS_SEPARATORS:
        plain, summary = _build_number_aggregates(decimal)
        frame = text.to_frame().with_columns(plain)
        aggregates = frame.select(summary).row(0, named=True)
        match_mask = frame["plain"].is_not_null()
        aggregates["decorated"] = has_wide_digits
        matches_by_format[decimal] = describe_notation(text.filter(match_mask), decimal) + replace(
            _count_matches(all_values, shapes.is_in(distinct_shapes.filter(match_mask).implode())),
            traits=frozenset(name for name in _TRAITS if aggregates[name]),
            variants=frozenset(
                separator for separator in THOUSANDS_SEPARATORS[decimal] if aggregates[separator]
            ),
            integer_digit_count=aggregates["integer_digit_count"] or 0,
            scale=aggregates["scale"] or 0,
            lengths=frozenset(aggregates["lengths"]),
        )
    return matches_by_format, currencies


_TRAITS = ("huge", "fine", "overflow", "decorated")


@lru_cache(maxsize=2)
def _build_number_aggregates(decimal: str) -> tuple[pl.Expr, list[pl.Expr]]:
    text, plain = pl.col("text"), pl.col("plain")
    column_format = ColumnFormat(pl.Float64(), "requested", decimal, THOUSANDS_SEPARATORS[decimal])
    rounded = plain.cast(pl.Float64, strict=False)
    long_numbers = plain.filter(plain.str.len_bytes() > numbers.EXACT_DIGITS)
    integer_digit_count = (
        plain.str.strip_chars_start("-0").str.replace("[^0-9].*", "").str.len_bytes()
    )
    is_grouped = text.str.contains(f"[{THOUSANDS_SEPARATORS[decimal]}]")
    aggregates = {
        "lengths": integer_digit_count.filter(is_grouped).drop_nulls().unique().implode(),
        "huge": long_numbers.cast(pl.Int64, strict=False).is_null().any(),
        "fine": numbers.exceeds_float_precision(long_numbers).any(),
        "overflow": (rounded.is_infinite() & ~plain.str.contains(numbers.INFINITY)).any(),
        "integer_digit_count": pl.when(plain.str.contains("[a-zA-Z]"))
        .then((rounded.abs().log10().floor() + 1).clip(0, 999).cast(pl.Int64, strict=False))
        .otherwise(integer_digit_count)
        .max(),
        "scale": numbers.compute_scale(plain).max(),
    }
    grouped = text.filter(plain.is_not_null())
    aggregates |= {
        separator: grouped.str.contains(f"[0-9][{separator}][0-9]").any()
        for separator in THOUSANDS_SEPARATORS[decimal]
    }
    summary = [aggregate.alias(name) for name, aggregate in aggregates.items()]
    return numbers.normalize_number(text, column_format).alias("plain"), summary
