"""Converts values from a recipe's options to the data type of a column."""

import datetime as dt
import math
import operator
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import reduce
from typing import TYPE_CHECKING, Any

import polars as pl

from fastprep.core.expressions import is_text
from fastprep.core.options import Item
from fastprep.parsing.column_format import NANOSECOND_YEARS

Value = bool | int | float | str | Decimal | dt.datetime | dt.date | dt.time | dt.timedelta
"""A scalar value in a step's options."""

if TYPE_CHECKING:
    ValueMapping = Mapping[
        Any, Item
    ]  # Keys are invariant, so `Value` would reject `dict[str, str]`.
else:
    ValueMapping = dict[Value, Item]

_MAX_COMPARISON_COUNT = 12


def to_column_value(value: object, dtype: pl.DataType) -> Any:
    """Return `value` converted to `dtype`, or None if the conversion fails or loses data."""
    try:
        return _convert_value(value, dtype)
    except ArithmeticError, TypeError, ValueError, pl.exceptions.PolarsError:
        return None


def build_literal(value: object, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float() or dtype in (pl.String, pl.Boolean, pl.Int64):
        return pl.lit(value, dtype)
    return pl.lit(pl.Series([value], dtype=dtype)).first()


def get_value_type(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if is_text(dtype) else dtype


def to_column_values(values: Iterable[object], dtype: pl.DataType) -> pl.Series:
    """Return those of `values` that convert to `dtype`. Categorical types give strings."""
    converted_values = (to_column_value(value, dtype) for value in values)
    return pl.Series(
        [value for value in converted_values if value is not None], dtype=get_value_type(dtype)
    )


def is_in_values(expression: pl.Expr, values: pl.Series) -> pl.Expr:
    """Return `expression.is_in(values)`, using comparisons where a short list makes them faster."""
    if (
        values.dtype in (pl.String, pl.Int64, pl.Float64)
        and 0 < len(values) <= _MAX_COMPARISON_COUNT
    ):
        return reduce(operator.or_, (expression == value for value in values))
    return expression.is_in(values.implode())


def cast_text(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Cast canonically formatted strings to `dtype`, with null for invalid values."""
    if dtype != pl.Boolean:
        return text.cast(dtype, strict=False)
    lowercase = text.str.to_lowercase()
    return pl.when(lowercase.is_in(["true", "false"])).then(lowercase == "true")


def _convert_value(value: Any, dtype: pl.DataType) -> object:
    if is_text(dtype):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if dtype == pl.Boolean:
        return {"true": True, "false": False}.get(str(value).lower())
    if dtype.is_numeric() and not isinstance(value, bool):
        if dtype.is_float():
            converted = float(value)
            overflows = math.isfinite(converted) and math.isinf(
                pl.Series([converted], dtype=dtype).item()
            )
            return None if overflows else converted
        number = Decimal(str(value))
        converted = pl.Series([int(number) if dtype.is_integer() else number], dtype=dtype).item()
        return converted if converted == number else None
    if dtype == pl.Date:
        timestamp = dt.datetime.fromisoformat(str(value))
        return timestamp.date() if timestamp.time() == dt.time() else None
    if isinstance(dtype, pl.Datetime):
        timestamp = dt.datetime.fromisoformat(str(value))
        if (
            dtype.time_unit == "ns"
            and not NANOSECOND_YEARS[0] <= timestamp.year <= NANOSECOND_YEARS[1]
        ):
            return None
        if timestamp.tzinfo is None:
            return pl.Series([timestamp]).dt.replace_time_zone(dtype.time_zone).item()
        return timestamp if dtype.time_zone else None
    if dtype == pl.Time:
        return dt.time.fromisoformat(str(value))
    return value if dtype == pl.Duration and isinstance(value, dt.timedelta) else None
