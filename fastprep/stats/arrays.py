"""Convert columns to the arrays that numeric statistics operate on."""

import math
from typing import Any
lazy from decimal import Decimal

import numpy as np
import polars as pl

from fastprep.stats.base import VALUE

_MAX_SHORT_LENGTH = 20_000
"""Up to this length, the fixed cost of a Polars query outweighs its faster filter."""


def to_finite_array(values: pl.Series) -> np.ndarray:
    """Return the finite values in their physical type, so integers and decimals stay exact."""
    if values.dtype.is_float() and len(values) <= _MAX_SHORT_LENGTH:
        array = values.to_numpy()  # Null becomes NaN.
        return array[np.isfinite(array)]
    if not (values.dtype.is_float() or values.dtype.is_integer()):
        values = values.to_physical()
    if values.has_nulls():
        values = values.drop_nulls()
    if values.dtype in (pl.Int128, pl.UInt128):
        narrow = values.cast(pl.Int64, strict=False)
        return np.array(values.to_list(), object) if narrow.has_nulls() else narrow.to_numpy()
    array = values.to_numpy()
    # A finite sum is the fastest proof that all values are finite.
    if array.dtype.kind == "f" and not math.isfinite(values.sum()):
        return array[np.isfinite(array)]
    return array


def to_float_array(column: pl.Series) -> np.ndarray:
    """Return a float array with NaN for null. `fill_null` first is 5x faster than `to_numpy`."""
    return (column.alias("").fill_null(np.nan) if column.has_nulls() else column).to_numpy()


def from_physical(value: Any, dtype: pl.DataType) -> Any:
    """Convert an element of `to_finite_array` to the Python value of `dtype`."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(dtype, pl.Decimal):
        return Decimal(f"{value}e-{dtype.scale}")
    return pl.Series([value]).cast(dtype).item() if dtype.is_temporal() else value


def filter_finite_rows(columns: dict[str, pl.Series]) -> pl.LazyFrame:
    value = pl.col(VALUE)
    finite = value.is_finite() if columns[VALUE].dtype.is_float() else value.is_not_null()
    return pl.DataFrame(columns).lazy().filter(finite)
