"""Defines the `DateParts` step."""

from collections.abc import Iterator
from typing import Literal, override

import polars as pl
from pydantic import Field

from fastprep.core.options import OneOrMany
from fastprep.errors import ColumnTypeError
from fastprep.names import col, to_hidden_name
from fastprep.ops import Add, Op, Remove
from fastprep.step import Context, State
from fastprep.steps.features._temporal import DATE, TemporalStep, compute_per_day

DatePart = Literal[
    "year", "quarter", "month", "week", "day", "weekday", "day_of_year", "weekend", "season",
    "leap_year", "fiscal_year", "fiscal_quarter", "fiscal_week", "hour", "minute", "part_of_day",
]  # fmt: skip

_TIME_PARTS = ("hour", "minute", "part_of_day")
_SEASONS = ("winter", "spring", "summer", "autumn")
_PARTS_OF_DAY = ("night", "morning", "afternoon", "evening")


class DateParts(TemporalStep):
    """Extract date and time parts as `<column>_<part>`, in each column's own time zone.

    As in pandas, Monday is weekday 0, weeks are ISO weeks, and a fiscal year is named for the
    year in which it ends. Fiscal week 1 is its first seven days. Seasons are meteorological, with
    winter from December. Night, morning, afternoon and evening start at hours 0, 6, 12 and 18.

    >>> import datetime, fastprep as fp
    >>> raw = pl.DataFrame({"sold": [datetime.date(2024, 7, 6)]})
    >>> step = fp.DateParts(parts=["month", "weekend"], keep_original=False)
    >>> fp.Recipe(step).clean(raw).data.to_dicts()
    [{'sold_month': 7, 'sold_weekend': True}]
    """

    parts: OneOrMany[DatePart] | None = Field(
        default=None,
        kw_only=False,
        min_length=1,
        description="By default: year, month, day, weekday and hour, where the column has them.",
    )
    fiscal_start: int = Field(
        default=1, ge=1, le=12, description="The first month of the fiscal year."
    )
    hemisphere: Literal["north", "south"] = Field(
        default="north", description="The hemisphere, for the part `season`."
    )
    keep_original: bool = Field(default=True, description="Keep the original columns too.")

    positional = ("columns", "parts")

    @override
    def supports_type(self, dtype: pl.DataType) -> bool:
        return bool(self._get_parts(dtype))

    def _get_parts(self, dtype: pl.DataType) -> list[str]:
        parts = dict.fromkeys(self.parts or ("year", "month", "day", "weekday", "hour"))
        has_date, has_time = dtype in (pl.Date, pl.Datetime), dtype in (pl.Time, pl.Datetime)
        return [part for part in parts if (has_time if part in _TIME_PARTS else has_date)]

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        for name in context.columns:
            dtype = context.schema[name]
            parts = self._get_parts(dtype)
            unavailable = [part for part in self.parts or () if part not in parts]
            if unavailable and isinstance(self.columns, tuple):
                raise ColumnTypeError(
                    t"Column {name!r} is {dtype}, so it has no {unavailable[0]}. "
                    t"Remove that from `parts`.",
                    code="unsupported_column_type",
                )
            date_parts, outputs = {}, {}
            for part in parts:
                if part in _TIME_PARTS:
                    outputs[f"{name}_{part}"] = _build_time_part(name, part)
                else:
                    date_parts[to_hidden_name(part)] = self._build_date_part(part)
                    outputs[f"{name}_{part}"] = col(to_hidden_name(part))
            if date_parts:
                yield compute_per_day(col(name).dt.date(), date_parts)
            yield Add(outputs)
        if not self.keep_original:
            yield Remove(context.columns)

    def _build_date_part(self, part: str) -> pl.Expr:
        date = pl.col(DATE)
        year, month = date.dt.year(), date.dt.month().cast(pl.Int32)
        fiscal_start_year = year - (month < self.fiscal_start).cast(pl.Int32)
        match part:
            case "season":
                season_offset = 0 if self.hemisphere == "north" else 2
                return pl.lit(pl.Series(_SEASONS)).gather((month // 3 + season_offset) % 4)
            case "weekend":
                return date.dt.weekday() > 5
            case "leap_year":
                return date.dt.is_leap_year()
            case "weekday":
                value = date.dt.weekday() - 1
            case "day_of_year":
                value = date.dt.ordinal_day()
            case "fiscal_year":
                value = fiscal_start_year + int(self.fiscal_start > 1)
            case "fiscal_quarter":
                value = (month - self.fiscal_start) % 12 // 3 + 1
            case "fiscal_week":
                value = (
                    date - pl.date(fiscal_start_year, self.fiscal_start, 1)
                ).dt.total_days() // 7 + 1
            case _:
                value = getattr(date.dt, part)()
        return value.cast(pl.Int32)


def _build_time_part(name: str, part: str) -> pl.Expr:
    if part == "part_of_day":
        return pl.lit(pl.Series(_PARTS_OF_DAY)).gather(col(name).dt.hour() // 6)
    return getattr(col(name).dt, part)().cast(pl.Int32)
