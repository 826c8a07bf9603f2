"""Raises for numeric columns on which Float64 arithmetic would give a wrong result."""

import math

import polars as pl

from fastprep.errors import DataError
from fastprep.names import col
from fastprep.stats import Moments, StatCoroutine
from fastprep.steps._common.large_integers import FLOAT_INTEGER_LIMIT

_MIN_RANGE_ULPS = 1000
"""The smallest accepted range of a column, in multiples of the spacing of adjacent floats."""


def build_precision_error(column: str, minimum: object, maximum: object) -> DataError:
    return DataError(
        t"Column {column!r} ranges from {minimum} to {maximum}, which is too large, too small or "
        t"too close together for this step's floating-point arithmetic. Shift or rescale it with "
        t"Derive first, or exclude it.",
        code="insufficient_precision",
    )


def validate_float_precision(
    name: str, dtype: pl.DataType, magnitude: float
) -> StatCoroutine[None]:
    """Raise if integers near `magnitude` have too narrow a range for Float64 to resolve."""
    if dtype.is_integer() and abs(magnitude) > FLOAT_INTEGER_LIMIT:
        summary = yield Moments(col(name), with_std=False)
        if 0 < summary.max - summary.min < _MIN_RANGE_ULPS * math.ulp(magnitude):
            raise build_precision_error(name, summary.min, summary.max)


def validate_constant(name: str, value: pl.Expr) -> StatCoroutine[None]:
    """Raise unless `value` is constant. Call it when the computed variance is 0 or not finite."""
    summary = yield Moments(value, with_std=False)
    if summary.min != summary.max:
        raise build_precision_error(name, summary.min, summary.max)
