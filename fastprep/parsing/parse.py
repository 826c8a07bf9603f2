"""Parse a column with a `ColumnFormat`. Invalid values become null and are flagged in a mask."""

from datetime import date
from functools import lru_cache
from typing import Any

import polars as pl

from fastprep.core.dictionary import dictionary_encode, gather_rows
from fastprep.parsing import dates, numbers
from fastprep.parsing.column_format import TRUE_FALSE, ColumnFormat
from fastprep.parsing.patterns import FULL_WIDTH_TO_ASCII, is_null_token

FIRST_COLUMN = pl.first()
# String comparison is several times faster than a regular expression.
HAS_LEADING_ZERO_OR_PLUS = ((FIRST_COLUMN >= "00") & (FIRST_COLUMN < "0:")) | (
    (FIRST_COLUMN >= "+") & (FIRST_COLUMN < ",")
)
BOOLEANS = {"true": True, "false": False}
EXTENDED_BOOLEANS = (
    BOOLEANS
    | dict.fromkeys(["yes", "y", "t", "on", "1", "1.0"], True)
    | dict.fromkeys(["no", "n", "f", "off", "0", "0.0"], False)
)

_MIN_DICTIONARY_ROW_COUNT = 66_000
_YEAR_1000 = (date(1000, 1, 2) - date(1970, 1, 1)).days

type ParsedColumn = tuple[pl.Series, pl.Series | None]
"""The parsed values, and the mask of invalid values or None if all are valid."""


def evaluate_on_series(series: pl.Series, expression: pl.Expr) -> pl.Series:
    return series.to_frame().select_seq(expression).to_series()


def is_textual(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def can_convert(source: pl.DataType, column_format: ColumnFormat) -> bool:
    """Return whether any value of type `source` could convert to `column_format`."""
    target = column_format.dtype
    if source == pl.Null or _get_type_family(source) == _get_type_family(target):
        return True
    if is_textual(source):
        return not target.is_nested()
    if is_textual(target):
        return not source.is_nested() and source != pl.Duration
    if source.is_numeric() and target.is_temporal():
        return bool(column_format.formats) and column_format.parse_mode == "requested"
    is_local = _get_type_family(source) == "instant" and any(
        map(dates.is_zoned, column_format.formats)
    )
    return (column_format.parse_mode == "requested" or is_local) and _is_explicit_cast_allowed(
        source, target
    )


def get_unnamed_series(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return the columns with empty names, since Series methods treat `^a$` as a regex."""
    return {series.name: series.alias("") for series in frame.get_columns()}


def parse_column(series: pl.Series, column_format: ColumnFormat) -> ParsedColumn:
    """Convert `series` to the data type of `column_format`."""
    if series.dtype == column_format.dtype:
        return series, None
    if series.null_count() == len(series):
        return pl.Series(series.name, dtype=column_format.dtype).clear(len(series)), None
    if is_textual(series.dtype):
        return _parse_strings(series.cast(pl.String), column_format)
    return _convert_dtype(series, column_format)


def _parse_strings(series: pl.Series, column_format: ColumnFormat) -> ParsedColumn:
    """Cast all values, then apply the slower fallback to those that the cast left null."""
    is_expensive = column_format.dtype.is_temporal() and len(series) > _MIN_DICTIONARY_ROW_COUNT
    if is_expensive and (encoded := dictionary_encode(series, min(len(series) // 8, 2**16 - 1))):
        parsed, invalid_mask = _parse_strings(encoded.dictionary, column_format)
        if invalid_mask is not None:
            invalid_mask = gather_rows(invalid_mask, encoded.codes)
        return gather_rows(parsed, encoded.codes), invalid_mask
    values = _parse_fast(series, column_format)
    if values is None:
        values, indices = pl.Series(series.name, dtype=column_format.dtype).clear(len(series)), None
    elif values.null_count() == series.null_count():
        return values, None
    else:
        indices = (values.is_null() & series.is_not_null()).arg_true()
    fallback_values = _parse_fallback(
        (series if indices is None else series.gather(indices)).str.strip_chars(), column_format
    )
    if indices is None:
        values = fallback_values.alias(series.name)
    elif fallback_values.null_count() < len(fallback_values):
        values = values.scatter(indices, fallback_values)
    indices = (values.is_null() & series.is_not_null()).arg_true()
    indices = indices.filter(
        ~evaluate_on_series(series.gather(indices), is_null_token(FIRST_COLUMN))
    )
    if indices.is_empty():
        return values, None
    return values, pl.repeat(False, len(series), eager=True).scatter(indices, True)


def _parse_fast(series: pl.Series, column_format: ColumnFormat) -> pl.Series | None:
    dtype = column_format.dtype
    if dtype.is_temporal() and dtype != pl.Duration:
        return _parse_dates(series, column_format, dates.list_accepted_formats(column_format)[0])
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Binary):
        return series.cast(dtype, strict=False)
    if dtype == pl.Boolean:
        return evaluate_on_series(
            series, pl.when(FIRST_COLUMN.is_in(list(BOOLEANS))).then(FIRST_COLUMN == "true")
        )
    if not (dtype.is_integer() or (dtype.is_float() and not column_format.is_key)):
        return None
    if column_format.decimal == "," and dtype.is_float():
        swapped = FIRST_COLUMN.str.replace(",", ".", literal=True)
        series = evaluate_on_series(
            series, pl.when(~FIRST_COLUMN.str.contains(".", literal=True)).then(swapped)
        )
    values = series.cast(dtype, strict=False)
    recheck_masks = [~values.is_finite()] if dtype.is_float() else []
    if column_format.parse_mode != "requested":
        recheck_masks.append(evaluate_on_series(series, HAS_LEADING_ZERO_OR_PLUS))
        recheck_masks += [may_lose_digits(series, values)] if dtype.is_float() else []
    for recheck_mask in recheck_masks:
        if recheck_mask.any():
            values = values.zip_with(~recheck_mask, values.clear(1))
    return values


def may_lose_digits(series: pl.Series, values: pl.Series) -> pl.Series:
    length = series.str.len_bytes()
    is_long = length > numbers.EXACT_DIGITS
    if not is_long.any():
        return is_long
    return is_long & (
        (values.abs() >= numbers.LARGE_MAGNITUDE) | series.str.contains("[1-9](?:\\.?[0-9]){17}")
    )


def normalize_full_width(series: pl.Series) -> pl.Series:
    """Replace full-width digits and signs with their ASCII equivalents."""
    return (
        series.str.replace_many(FULL_WIDTH_TO_ASCII)
        if series.str.contains("[０-９]").any()
        else series
    )


def _parse_fallback(series: pl.Series, column_format: ColumnFormat) -> pl.Series:
    dtype = column_format.dtype
    if dtype.is_numeric():
        plain, value = _build_number_expressions(column_format)
        if TRUE_FALSE in column_format.formats:
            series = series.str.to_lowercase().replace({"true": "1", "false": "0"})
        return evaluate_on_series(
            evaluate_on_series(
                series if column_format.is_key else normalize_full_width(series), plain
            ),
            value,
        )
    if dtype == pl.Boolean:
        spellings = EXTENDED_BOOLEANS if column_format.parse_mode == "requested" else BOOLEANS
        return series.str.to_lowercase().replace_strict(spellings, default=None, return_dtype=dtype)
    if isinstance(dtype, pl.Enum):
        return series.cast(dtype, strict=False)
    if dtype == pl.Duration:
        return evaluate_on_series(series, dates.parse_duration(FIRST_COLUMN, dtype))
    values = pl.Series(dtype=dtype).clear(len(series))
    if dtype.is_temporal():
        for date_format in dates.list_accepted_formats(column_format):
            if values.null_count() > series.null_count():
                values = values.zip_with(
                    values.is_not_null(), _parse_dates(series, column_format, date_format)
                )
    return values


@lru_cache(maxsize=256)
def _build_number_expressions(column_format: ColumnFormat) -> tuple[pl.Expr, pl.Expr]:
    return numbers.normalize_number(FIRST_COLUMN, column_format), numbers.cast_normalized_number(
        FIRST_COLUMN, column_format
    )


@lru_cache(maxsize=256)
def _build_date_expression(column_format: ColumnFormat, date_format: str) -> pl.Expr:
    return dates.parse_date(FIRST_COLUMN, column_format, date_format).alias("")


def _parse_dates(series: pl.Series, column_format: ColumnFormat, date_format: str) -> pl.Series:
    values = evaluate_on_series(series, _build_date_expression(column_format, date_format)).alias(
        series.name
    )
    if "%Y" in date_format and column_format.dtype != pl.Time and values.null_count() < len(values):
        earliest: Any = values.cast(pl.Date).to_physical().min()
        if earliest < _YEAR_1000 or getattr(column_format.dtype, "time_unit", "") == "ns":
            values = values.zip_with(
                evaluate_on_series(series, dates.has_full_year(FIRST_COLUMN)), values.clear(1)
            )
    return values


def _convert_dtype(series: pl.Series, column_format: ColumnFormat) -> ParsedColumn:
    """Convert between data types. A value that would lose information is invalid."""
    source, target, is_requested = (
        series.dtype,
        column_format.dtype,
        column_format.parse_mode == "requested",
    )
    if source.is_float():
        series = series.fill_nan(None)
    try:
        if not can_convert(source, column_format):
            values = pl.Series(series.name, dtype=target).clear(len(series))
        elif target.is_temporal() and source.is_numeric():
            return _parse_strings(format_as_text(series), column_format)
        elif is_textual(target):
            values = series.cast(pl.String).cast(target, strict=False)
        elif isinstance(target, pl.Decimal) and source.is_float():
            return _parse_strings(series.cast(pl.String), ColumnFormat(target, "requested"))
        elif isinstance(source, pl.Decimal) and target.is_float():
            return _parse_strings(
                series.cast(pl.String), ColumnFormat(target, column_format.parse_mode)
            )
        else:
            values = _cast_series(series, target)
            if is_requested and target.is_float():
                is_preserved = values.is_finite() | ~series.cast(pl.Float64).is_finite()
            elif target.is_temporal() and (
                is_requested or _get_type_family(source) != _get_type_family(target)
            ):
                is_preserved = values.is_not_null()
            else:
                is_preserved = _cast_series(values, source).eq_missing(series)
                if source.is_float() and target.is_float():  # 0.1 is 0.1 in either width.
                    is_preserved |= values.cast(pl.String).cast(source) == series
            if not is_preserved.all():
                values = values.zip_with(is_preserved.fill_null(False), values.clear(1))
    except pl.exceptions.PolarsError:
        values = pl.Series(series.name, dtype=target).clear(len(series))
    if values.null_count() == series.null_count():
        return values, None
    return values, values.is_null() & series.is_not_null()


def _cast_series(series: pl.Series, target: pl.DataType) -> pl.Series:
    if _get_type_family(series.dtype) == "instant" and _get_type_family(target) != "instant":
        series = series.dt.replace_time_zone(None)  # A cast would take the date and time in UTC.
    if isinstance(target, pl.Datetime) and target.time_unit == "ns":
        series = evaluate_on_series(
            series, pl.when(dates.fits_nanoseconds(FIRST_COLUMN)).then(FIRST_COLUMN)
        )
    if (
        isinstance(target, pl.Datetime)
        and target.time_zone
        and _get_type_family(series.dtype) == "moment"
    ):
        naive = series.cast(pl.Datetime(target.time_unit), strict=False)
        return naive.dt.replace_time_zone(target.time_zone, ambiguous="null", non_existent="null")
    if isinstance(series.dtype, pl.Decimal) and target == pl.Boolean:
        return series != 0
    return series.cast(target, strict=False)


def _get_type_family(dtype: pl.DataType) -> str:
    """Return a name shared by convertible types: `instant` has a time zone, `moment` has none."""
    if dtype.is_numeric():
        return "number"
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "instant" if getattr(dtype, "time_zone", None) else "moment"
    return "List" if isinstance(dtype, pl.Array) else type(dtype).__name__


def _is_explicit_cast_allowed(source: pl.DataType, target: pl.DataType) -> bool:
    families = {_get_type_family(source), _get_type_family(target)}
    return families in ({"number", "Boolean"}, {"moment", "instant"}) or (
        target == pl.Time and isinstance(source, pl.Datetime)
    )


def format_as_text(series: pl.Series) -> pl.Series:
    """Cast `series` to strings. Integral floats lose their `.0`."""
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return series.cast(pl.String)
