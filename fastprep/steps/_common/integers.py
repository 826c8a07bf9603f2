"""Widens integer columns and detects overflow in integer arithmetic."""

import polars as pl

from fastprep.names import col

INT128_TYPES = (pl.Int128, pl.UInt128)


def is_within_int64(dtype: pl.DataType) -> bool:
    """Return whether `dtype` is an integer type whose values all fit in Int64."""
    return dtype.is_integer() and dtype not in (pl.UInt64, *INT128_TYPES)


def widen_integer(name: str, dtype: pl.DataType) -> pl.Expr:
    return col(name).cast(pl.Int64) if is_within_int64(dtype) else col(name)


def get_wide_integer_bits(dtype: pl.DataType) -> int | None:
    """Return the bit width of an integer type that is not widened to Int64, or None."""
    if dtype in INT128_TYPES:
        return 128
    return 64 if dtype in (pl.Int64, pl.UInt64) else None


def has_overflowed(result: pl.Expr, float_result: pl.Expr, bits: int = 64) -> pl.Expr:
    """Return true where the integer `result` wrapped, by comparing it with `float_result`."""
    return (result.cast(pl.Float64) - float_result).abs() > 2.0 ** (bits - 2)


def has_sum_overflowed(result: pl.Expr, first: pl.Expr, second: pl.Expr, *, minus: bool) -> pl.Expr:
    """Return true where a signed sum or difference wrapped. 10x faster than `has_overflowed`."""
    return (result < first) != (second > 0 if minus else second < 0)
