"""Parse dates and times from text, independently of the system's locale and time zone."""

import re
from functools import lru_cache
from typing import Any, Literal

import polars as pl

from fastprep.parsing.column_format import NANOSECOND_YEARS, POLARS_PIVOT_YEAR, ColumnFormat
from fastprep.parsing.zones import localize_by_name

DEFAULT_PIVOT_YEAR = 1950
EPOCHS = {"epoch": 10**9, "epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
NUMERIC_DATE_FORMATS = ("excel", *EPOCHS)
"""The formats of dates that are written as numbers."""

_NANOSECONDS_PER_TICK = {"ns": 1, "us": 10**3, "ms": 10**6}
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]{0,6},? "
_DAY_OR_MONTH, _YEAR, _ORDINAL = "[0-9]{1,2}", "(?:[0-9]{4}|[0-9]{2})", "(?:st|nd|rd|th)?"
_DAY = (
    f"[0-9]{{4}}[-/.](?:{_DAY_OR_MONTH}|{_MONTH})[-/.]{_DAY_OR_MONTH}"
    f"|{_DAY_OR_MONTH}[-/.]{_DAY_OR_MONTH}[-/.]{_YEAR}|(?:{_WEEKDAY})?"
    f"(?:{_DAY_OR_MONTH}{_ORDINAL}\\.?[-/ ]?{_MONTH}\\.?,?[-/ ]?{_YEAR}"
    f"|{_MONTH}\\.?[-/ ]{_DAY_OR_MONTH}{_ORDINAL},?[-/ ]{_YEAR})"
)
_TIME = "[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(?:\\.[0-9]{1,9})?)?( ?[AaPp][Mm])?"
_ZONE = "( ?(?:Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?))?"
ANY_DATE = f"^(?:({_DAY})(?:(T| |, |:){_TIME}{_ZONE})?|{_TIME})$"
FINER_THAN_MICROSECONDS = r"\.[0-9]{6}0*[1-9]"

_ISO_TIMES = ("%H:%M:%S%.f", "%H:%M")
_ISO = (
    "%Y-%m-%d",
    *(f"%Y-%m-%d{separator}{time_format}" for separator in "T " for time_format in _ISO_TIMES),
)
_ISO_ZONED = tuple(f"{iso_format}%#z" for iso_format in _ISO[1:])


def find_date_formats(text: str) -> tuple[list[str], str]:
    """Return the candidate date formats of `text`, and the format of its time part.

    >>> find_date_formats("03/04/2024 9:30 PM")
    (['%d/%m/%Y', '%m/%d/%Y'], ' %I:%M %p')
    """
    if not (match := re.match(ANY_DATE, text)):
        return [], ""
    day, time_separator, seconds, meridiem, zone, time_only_seconds, time_only_meridiem = (
        match.groups()
    )
    if not day:
        return [""], _build_time_format(time_only_seconds, time_only_meridiem)
    time_format = time_separator + _build_time_format(seconds, meridiem) if time_separator else ""
    return _list_day_formats(day), time_format + re.sub("Z|UTC|GMT|[-+].*", "%#z", zone or "")


def _build_time_format(seconds: str | None, meridiem: str | None) -> str:
    minutes_format = ":%M:%S%.f" if seconds else ":%M"
    return f"%I{minutes_format}{meridiem[:-2]}%p" if meridiem else f"%H{minutes_format}"


def _list_day_formats(day: str) -> list[str]:
    for pattern, replacement in _NORMALIZATIONS:
        day = re.sub(pattern, replacement.replace("$", "\\"), day)
    prefix, first, first_separator, second, second_separator, third, _ = re.split(
        "([0-9]+|[A-Za-z]+)", day
    )
    year = "%Y" if len(third) == 4 else "%y"
    if len(first) == 4 and first.isdigit():
        orders = [("%Y", "%m" if second.isdigit() else "%B", "%d")]
    elif first.isalpha():
        orders = [("%B", "%d", year)]
    elif second.isalpha():
        orders = [("%d", "%B", year)]
    elif first_separator != second_separator:
        orders = []
    else:
        orders = [("%d", "%m", year)]
        if first_separator != ".":
            orders.append(("%m", "%d", year))
        if year == "%y":
            orders.append(("%y", "%m", "%d"))
    return [
        f"{prefix}{left}{first_separator}{middle}{second_separator}{right}"
        for left, middle, right in orders
    ]


_NORMALIZATIONS = (
    (f"^{_WEEKDAY}", ""),
    ("([0-9])(?:st|nd|rd|th)\\b", "$1"),
    ("(?i:(sep)t\\b)", "$1"),
    ("([A-Za-z])\\. ", "$1 "),
)


def has_day(date_format: str) -> bool:
    return date_format in NUMERIC_DATE_FORMATS or bool(re.search("%[YyFDs+]", date_format))


def has_time_part(date_format: str) -> bool:
    return bool(re.search("%[HITRs+]|^epoch", date_format))


def is_zoned(date_format: str) -> bool:
    return bool(re.search("%[#:]*z|%[+Z]", date_format))


@lru_cache(maxsize=256)
def validate_date_format(date_format: str) -> str:
    """Return `date_format`, or raise `ValueError` if it cannot parse dates or times."""
    if "%Z" in date_format and not has_day(date_format):
        raise ValueError(
            f"{date_format!r} has a zone name but no date, so it gives no instant, and times in "
            "different zones would be equal. Add the date, or read the column as text."
        )
    try:
        if date_format not in NUMERIC_DATE_FORMATS:
            if "%" not in date_format:
                raise ValueError
            dtype = pl.Datetime("us") if has_day(date_format) else pl.Time()
            if dtype == pl.Time and re.search("%[dmbB]", date_format):
                raise ValueError
            pl.select(
                _parse_with_format(pl.lit("1"), date_format, ColumnFormat(dtype, "requested"))
            )
    except ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
        raise ValueError(
            f"{date_format!r} is not a date format. Write one such as '%d/%m/%Y' or "
            f"'%m/%d/%Y %H:%M', or one of {', '.join(NUMERIC_DATE_FORMATS)}."
        ) from None
    return date_format


def list_accepted_formats(column_format: ColumnFormat) -> list[str]:
    """Return the column's formats and, unless they were inferred, the ISO 8601 formats."""
    if column_format.parse_mode == "inferred" and column_format.formats:
        return list(column_format.formats)
    if column_format.dtype == pl.Time:
        iso: tuple[str, ...] = _ISO_TIMES
        if column_format.parse_mode == "requested":
            iso += _ISO[1:] + _ISO_ZONED
    elif column_format.dtype == pl.Date and column_format.parse_mode == "fitted":
        iso = _ISO[:1]
    elif getattr(column_format.dtype, "time_zone", None):
        accepts_naive = column_format.parse_mode == "requested" and not any(
            map(is_zoned, column_format.formats)
        )
        iso = _ISO_ZONED + _ISO if accepts_naive else _ISO_ZONED
    else:
        is_local = column_format.dtype == pl.Date or any(map(is_zoned, column_format.formats))
        iso = _ISO + _ISO_ZONED if is_local else _ISO
    return list(dict.fromkeys([*column_format.formats, *iso]))


def parse_date(text: pl.Expr, column_format: ColumnFormat, date_format: str) -> pl.Expr:
    """Parse `text` with `date_format`. Values in other formats become null."""
    if date_format in NUMERIC_DATE_FORMATS:
        return parse_numeric_date(
            text.str.replace(",", ".", literal=True), column_format.dtype, date_format
        )
    return _parse_with_format(text, date_format, column_format)


def _parse_with_format(text: pl.Expr, date_format: str, column_format: ColumnFormat) -> pl.Expr:
    if "%B" in date_format and not re.search("%[aA]|%B\\.", date_format):
        for pattern, replacement in _NORMALIZATIONS:
            text = text.str.replace(pattern, replacement.replace("$1", "${1}"))
    if _has_offset(date_format):
        text = text.str.replace("(?:UTC|GMT)$", "Z")
    # `to_time` and `to_date` ignore an offset, and so return the local time and date.
    if column_format.dtype == pl.Time:
        if column_format.parse_mode == "inferred":
            text = pl.when(~text.str.contains(":[0-9](?::|$)")).then(text)  # 16:9 is a ratio.
        return text.str.to_time(date_format, strict=False, cache=False)
    if column_format.dtype == pl.Date and (is_zoned(date_format) or not has_time_part(date_format)):
        value = text.str.to_date(date_format, strict=False, cache=False)
        value = _move_to_century(value, value, date_format, column_format.pivot_year)
    else:
        value = _parse_datetime(text, date_format, column_format)
    if column_format.parse_mode != "requested" and date_format.startswith(("%d.%m.%y", "%y.%m.%d")):
        is_version = ~text.str.contains(r"^[0-9]{2}\.[0-9]{2}\.")  # Such as 1.2.10.
        value = pl.when(~is_version).then(value)
    return value


def _has_offset(date_format: str) -> bool:
    return bool(re.search("%[#:]*z|%\\+", date_format))


def _parse_datetime(text: pl.Expr, date_format: str, column_format: ColumnFormat) -> pl.Expr:
    unit: Literal["ns", "us", "ms"] = getattr(column_format.dtype, "time_unit", "us")
    time_zone, has_offset = (
        getattr(column_format.dtype, "time_zone", None),
        _has_offset(date_format),
    )
    parse_options: dict[str, Any] = {"format": date_format, "strict": False, "cache": False}
    value = local = text.str.to_datetime(time_unit=unit, **parse_options)
    local_date = text.str.to_date(**parse_options) if has_offset else value
    if has_offset:
        local = local_date.dt.combine(text.str.to_time(**parse_options), unit)
    # Only a column that was read for its local time is inferred to have a zone other than UTC.
    if (
        has_offset
        and time_zone not in (None, "UTC")
        and column_format.formats
        and column_format.parse_mode != "requested"
    ):
        in_zone = value.dt.convert_time_zone(time_zone).dt.replace_time_zone(None)
        value = pl.when(in_zone == local).then(value)
    value = _move_to_century(
        value if time_zone else local, local_date, date_format, column_format.pivot_year
    )
    if unit == "ns":
        microsecond_value = text.str.to_datetime(time_unit="us", **parse_options)
        value = pl.when(fits_nanoseconds(microsecond_value)).then(value)
    if time_zone and "%Z" in date_format and not has_offset:
        value, has_offset = localize_by_name(value, text, unit), True
    value = _convert_to_dtype(value, column_format.dtype, has_offset and bool(time_zone))
    if unit != "ns" and column_format.parse_mode != "requested" and "%.f" in date_format:
        excess_digits = FINER_THAN_MICROSECONDS if unit == "us" else r"\.[0-9]{3}0*[1-9]"
        value = pl.when(~text.str.contains(f":[0-9]{{2}}{excess_digits}")).then(value)
    return value


def has_two_digit_year(date_format: str) -> bool:
    return bool(re.search("%[yD]", date_format))


def _move_to_century(
    value: pl.Expr, local_date: pl.Expr, date_format: str, pivot_year: int
) -> pl.Expr:
    """Shift two-digit years from Polars' window to the one that starts at `pivot_year`."""
    if pivot_year == POLARS_PIVOT_YEAR or not has_two_digit_year(date_format):
        return value
    year = local_date.dt.year()
    shift = ((year - pivot_year) % 100 + pivot_year - year).cast(pl.String) + "y"
    exists = local_date.dt.offset_by(shift).dt.day() == local_date.dt.day()  # 29 February 1900.
    return pl.when(exists).then(value.dt.offset_by(shift))


def parse_duration(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Parse `36:00:00.5` or the ISO 8601 `PT129600.5S`; null if `dtype` would lose a digit."""
    clock = r"(?<hours>[0-9]{1,12}):(?<minutes>[0-5][0-9]):(?<seconds>[0-5][0-9])"
    iso = r"P(?:(?<days>[0-9]{1,12})D)?(?:T(?:(?<hours>[0-9]{1,12})H)?(?:(?<minutes>[0-9]{1,12})M)?"
    fraction = r"(?:\.(?<fraction>[0-9]{1,9}))?"
    patterns = f"^-?{clock}{fraction}$", f"^-?{iso}(?:(?<seconds>[0-9]{{1,18}}){fraction}S)?)?$"
    nanoseconds = pl.coalesce(_count_nanoseconds(text, pattern) for pattern in patterns)
    tick = _NANOSECONDS_PER_TICK[getattr(dtype, "time_unit", "us")]
    ticks = nanoseconds // tick * pl.when(text.str.starts_with("-")).then(-1).otherwise(1)
    is_exact = (nanoseconds % tick == 0) & text.str.contains("[0-9]")
    return pl.when(is_exact).then(ticks).cast(pl.Int64, strict=False).cast(dtype)


def _count_nanoseconds(text: pl.Expr, pattern: str) -> pl.Expr:
    groups = text.str.extract_groups(pattern).struct
    total = groups.field("fraction").str.pad_end(9, "0").cast(pl.Int128).fill_null(0)
    for name, seconds in {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}.items():
        if f"<{name}>" in pattern:
            total += groups.field(name).cast(pl.Int128).fill_null(0) * (seconds * 10**9)
    return pl.when(text.str.contains(pattern)).then(total)


def fits_nanoseconds(timestamp: pl.Expr) -> pl.Expr:
    """Return whether `timestamp` is in `NANOSECOND_YEARS`. Polars overflows silently outside."""
    return timestamp.dt.year().is_between(*NANOSECOND_YEARS)


def has_full_year(text: pl.Expr) -> pl.Expr:
    """Return whether `text` has a four-digit year. `%Y` alone parses 24 as the year 24."""
    return text.str.contains("^[^:]*[0-9]{4}")


def _convert_to_dtype(timestamp: pl.Expr, dtype: pl.DataType, is_utc: bool) -> pl.Expr:
    if not isinstance(dtype, pl.Datetime):
        return timestamp.dt.date()
    if is_utc and dtype.time_zone:
        return timestamp.dt.convert_time_zone(dtype.time_zone)
    return timestamp.dt.replace_time_zone(dtype.time_zone, ambiguous="null", non_existent="null")


def parse_numeric_date(count: pl.Expr, dtype: pl.DataType, date_format: str) -> pl.Expr:
    """Convert Excel serial dates or epoch times, given as numbers or as their text."""
    unit = getattr(dtype, "time_unit", "us")
    tick = _NANOSECONDS_PER_TICK[unit]
    float_count = count.cast(pl.Float64, strict=False)
    if date_format == "excel":
        # Excel counts the nonexistent 29 February 1900 as day 60.
        days = (
            pl.when(float_count >= 61)
            .then(float_count)
            .when(float_count.is_between(1, 60, "left"))
            .then(float_count + 1)
        )
        milliseconds = ((days - 25569) * 86_400_000).round().cast(pl.Int64, strict=False)
        nanoseconds = milliseconds.cast(pl.Int128) * 10**6
    else:
        integer_count = count.cast(pl.String).cast(pl.Int64, strict=False).cast(pl.Int128)
        microseconds = (
            (float_count * (EPOCHS[date_format] / 1000)).round().cast(pl.Int64, strict=False)
        )
        nanoseconds = pl.coalesce(
            integer_count * EPOCHS[date_format], microseconds.cast(pl.Int128) * 1000
        )
    is_in_range = (nanoseconds // 10**9).is_between(-62_135_596_800, 253_402_300_799)
    ticks = pl.when(is_in_range).then(nanoseconds // tick).cast(pl.Int64, strict=False)
    if date_format == "excel":
        return _convert_to_dtype(ticks.cast(pl.Datetime(unit)), dtype, False)  # type: ignore[arg-type]
    return _convert_to_dtype(ticks.cast(pl.Datetime(unit, "UTC")), dtype, True)  # type: ignore[arg-type]
