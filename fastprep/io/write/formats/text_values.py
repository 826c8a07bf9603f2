"""Lossless conversion of values to and from text, for text formats and partition directories."""

import polars as pl

from fastprep.io.write.formats.base import DataType

_DURATION = (
    r"^(?<sign>-)?P(?:(?<days>\d+)D)?T?(?:(?<hours>\d+)H)?(?:(?<minutes>\d+)M)?"
    r"(?:(?<seconds>\d+)(?:\.(?<fraction>\d+))?S)?$"
)


def to_text(value: pl.Expr, dtype: DataType) -> pl.Expr:
    """Format `value` as text. Temporal types use ISO 8601."""
    if dtype == pl.Datetime:
        return format_datetime(value, dtype, _get_datetime_format(dtype))
    if dtype == pl.Time:
        return value.dt.to_string("%H:%M:%S%.f")
    return value.dt.to_string("iso") if dtype == pl.Duration else value.cast(pl.String)


def format_datetime(value: pl.Expr, dtype: DataType, format: str) -> pl.Expr:
    """ISO 8601 offsets have no seconds, so a value whose UTC offset has them is written in UTC."""
    if dtype.time_zone in (None, "UTC"):
        return value.dt.to_string(format)
    in_utc = value.dt.convert_time_zone("UTC")
    has_offset_seconds = value.dt.second() != in_utc.dt.second()
    return pl.coalesce(
        pl.when(~has_offset_seconds).then(value).dt.to_string(format),
        pl.when(has_offset_seconds).then(in_utc).dt.to_string(format),
    )


def from_text(text: pl.Expr, dtype: DataType) -> pl.Expr:
    if dtype == pl.Boolean:
        return text == "true"
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d")
    if dtype == pl.Time:
        return text.str.to_time("%H:%M:%S%.f")
    if dtype == pl.Datetime:
        return text.str.to_datetime(
            _get_datetime_format(dtype), time_unit=dtype.time_unit, time_zone=dtype.time_zone
        )
    return _parse_duration(text, dtype) if dtype == pl.Duration else text.cast(dtype)


def _get_datetime_format(dtype: DataType) -> str:
    return "%Y-%m-%dT%H:%M:%S%.f" + ("%z" if dtype.time_zone else "")


def _parse_duration(text: pl.Expr, dtype: DataType) -> pl.Expr:
    field = text.str.extract_groups(_DURATION).struct.field
    digit_count = {"ms": 3, "us": 6, "ns": 9}[dtype.time_unit]
    seconds = pl.sum_horizontal(
        field(name).cast(pl.Int64) * seconds_per_unit
        for name, seconds_per_unit in (
            ("days", 86400),
            ("hours", 3600),
            ("minutes", 60),
            ("seconds", 1),
        )
    )
    fraction = (field("fraction").fill_null("") + "0" * digit_count).str.extract(
        f"^(.{{{digit_count}}})"
    )
    ticks = seconds * 10**digit_count + fraction.cast(pl.Int64)
    signed = pl.when(text.str.starts_with("-")).then(-ticks).when(text.is_not_null()).then(ticks)
    return signed.cast(dtype)
