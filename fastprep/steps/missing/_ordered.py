"""Forward fill, backward fill and linear interpolation."""

from collections.abc import Generator, Sequence

import polars as pl

from fastprep.core.expressions import is_missing, replace_nan_with_null
from fastprep.names import col, to_hidden_name
from fastprep.ops import RANK, Op, Set, Window
from fastprep.step import Context
from fastprep.steps._common.floats import get_float_type, to_float
from fastprep.steps._common.ordering import RowOrder

_TIME = to_hidden_name("time")


def build_fill_ops(
    context: Context, strategy: str, by: Sequence[str], order_by: Sequence[str], limit: int | None
) -> Generator[Op, None, dict[str, pl.Expr]]:
    """Yield the window ops, and return an expression for each filled column."""
    context.validate_excludes_target(by)
    order, schema = RowOrder(context.match_columns(order_by), context.schema), context.schema
    yield from order.build_checks()
    is_linear = strategy == "linear"
    sources = {
        _get_source_name(name): order.mask_unordered(
            pl.when(to_float(name).is_finite()).then(to_float(name))
            if is_linear
            else replace_nan_with_null(name, schema[name])
        )
        for name in context.columns
    }
    time = _get_time_coordinate(order) if is_linear else None
    yield Set(sources | ({} if time is None else {_TIME: time}))
    window_columns = {}
    for name in context.columns:
        source = pl.col(_get_source_name(name))
        if is_linear:
            window_columns[_get_filled_name(name)] = _interpolate(source, time is not None, limit)
        else:
            fill_function = source.forward_fill if strategy == "forward" else source.backward_fill
            window_columns[_get_filled_name(name)] = fill_function(limit)
    anchors = [pl.col(name).is_not_null() for name in sources if is_linear or not limit]
    yield Window(window_columns, context.build_group_key(by), order.key, limit or 0, anchors)
    filled = {}
    for name in context.columns:
        dtype = get_float_type(schema[name]) if is_linear else schema[name]
        value = pl.col(_get_filled_name(name)).cast(dtype)
        # Infinite values and rows with a null `order_by` were masked, and keep their own value.
        if is_linear or order.names:
            value = pl.when(is_missing(name, schema[name])).then(order.mask_unordered(value))
            value = value.otherwise(col(name).cast(dtype))
        filled[name] = value
    return filled


def _get_source_name(name: str) -> str:
    return to_hidden_name(f"source {name}")


def _get_filled_name(name: str) -> str:
    return to_hidden_name(f"filled {name}")


def _get_time_coordinate(order: RowOrder) -> pl.Expr | None:
    """Return the `order_by` column as a number, or None if there is no single numeric one."""
    if len(order.names) != 1:
        return None
    name, dtype = order.names[0], order.schema[order.names[0]]
    if dtype.is_temporal() or dtype.is_signed_integer():
        return col(name).to_physical().cast(pl.Int64)
    return to_float(name) if dtype.is_numeric() else None


def _interpolate(value: pl.Expr, has_time: bool, limit: int | None) -> pl.Expr:
    if not has_time:
        interpolated = value.interpolate_by(pl.col(RANK))
        return (
            interpolated
            if limit is None
            else pl.when(value.forward_fill(limit).is_not_null()).then(interpolated)
        )
    time, observed_time = pl.col(_TIME), pl.when(value.is_not_null()).then(pl.col(_TIME))
    start, end, previous_value = (
        observed_time.forward_fill(),
        observed_time.backward_fill(),
        value.forward_fill(limit),
    )
    fraction = pl.when(end > start).then((time - start) / (end - start)).otherwise(0.5)
    return previous_value + (value.backward_fill() - previous_value) * fraction
