"""Protects integers above 2**53 in steps that otherwise convert a column to Float64."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from fastprep.core.expressions import Schema, is_text
from fastprep.names import col
from fastprep.ops import Op, Refuse
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.numbers import get_max_magnitude
from fastprep.parsing.parse import evaluate_on_series, parse_column
from fastprep.stats import StatCoroutine
from fastprep.stats.extent import Extent
from fastprep.steps._common.reasons import format_name_and_value

FLOAT_INTEGER_LIMIT = 2**53
"""Float64 represents every integer up to this magnitude."""
_FLOAT_DIGIT_COUNT = 15


def can_exceed_float(dtype: pl.DataType) -> bool:
    """Return whether `dtype` holds integers that Float64 would round."""
    if isinstance(dtype, pl.Decimal):
        return (dtype.precision or 38) - dtype.scale > _FLOAT_DIGIT_COUNT
    return dtype in (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128)


def find_large_integer_columns(names: Iterable[str], schema: Schema) -> StatCoroutine[list[str]]:
    """Return the columns whose values reach `FLOAT_INTEGER_LIMIT`, and must keep their type."""
    request = {name: Extent(col(name)) for name in names if can_exceed_float(schema[name])}
    extents = (yield request) if request else {}
    return [
        name
        for name, extent in extents.items()
        if max(-extent.min, extent.max) >= FLOAT_INTEGER_LIMIT
    ]


def round_to_type(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Convert a float to the nearest whole number of `dtype`, or to null if out of range."""
    return value.round().cast(pl.Int128, strict=False).cast(dtype, strict=False)


def is_rounded_as_float(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return where Float64 changes the integer part of `value`, whose type is `dtype`."""
    is_rounded = value.cast(pl.Float64).cast(dtype, strict=False).ne_missing(value)
    if isinstance(dtype, pl.Decimal):
        is_rounded &= value.abs() > FLOAT_INTEGER_LIMIT
    return is_rounded


def find_rounded_integers(
    source: pl.Series, floats: pl.Series, column_format: ColumnFormat
) -> pl.Series | None:
    """Return where `floats`, converted from `source`, round an integer; None if none can."""
    if floats.dtype != pl.Float64 or not (is_text(source.dtype) or can_exceed_float(source.dtype)):
        return None
    if get_max_magnitude(floats) < FLOAT_INTEGER_LIMIT:
        return None
    integers, _ = parse_column(source, replace(column_format, dtype=pl.Int128()))
    return evaluate_on_series(integers, is_rounded_as_float(pl.first(), pl.Int128()))


def validate_float_cast(
    name: str, dtype: pl.DataType, is_replaced: pl.Expr | None = None
) -> Iterator[Op]:
    """Yield an op that fails at a value that Float64 would round, unless the step replaces it."""
    value, exact_type = col(name), dtype
    if is_text(dtype):
        exact_type = pl.Int128()
        value = value.cast(pl.String).cast(exact_type, strict=False)
    if not can_exceed_float(exact_type):
        return
    is_rounded = is_rounded_as_float(value, exact_type)
    yield Refuse(
        is_rounded if is_replaced is None else is_rounded & ~is_replaced,
        format_name_and_value(name, dtype)
        + " would be rounded, because this step converts the column to Float64. Leave the column "
        "out of `columns`, or accept the rounding with Derive and CAST(... AS DOUBLE).",
    )
