"""Defines the `Lag` step."""

from collections.abc import Iterator
from typing import Annotated, Literal, override

import polars as pl
from pydantic import Field

from fastprep.core.options import Names, OneOrMany
from fastprep.errors import UsageError
from fastprep.names import col, to_hidden_name
from fastprep.ops import Add, Op, Refuse, Window
from fastprep.selectors import Kind
from fastprep.step import ColumnStep, Context, State, Traits
from fastprep.steps._common.integers import (
    INT128_TYPES,
    get_wide_integer_bits,
    has_overflowed,
    has_sum_overflowed,
)
from fastprep.steps._common.ordering import RowOrder
from fastprep.steps._common.reasons import format_name_and_value


class Lag(ColumnStep):
    """Add lag features: each column's value from an earlier row, or the difference from it.

    The new columns are `<column>_lag_<period>` or `<column>_diff_<period>`. For a seasonal
    difference, use a longer period, such as 12 for months. Periods count rows, not time, and
    only rows of the current input: `transform` stores none from the fit. Row order is preserved.
    A row whose `order_by` is null gets nulls. Unlike in pandas, integers stay integers.
    `transform` outputs lags of the target only if its input has the target.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"shop": ["a", "b", "a", "b"], "sold": [5, 1, 8, 0]})
    >>> step = fp.Lag("sold", method="difference", by="shop")
    >>> fp.Recipe(step).clean(raw).data["sold_diff_1"].to_list()
    [None, None, 3, -1]
    """

    periods: OneOrMany[Annotated[int, Field(ge=1, le=2**31)]] = Field(
        default=(1,), kw_only=False, min_length=1, description="One or more offsets, in rows."
    )
    method: Literal["lag", "difference"] = Field(
        default="lag", description="The lagged value, or the current value minus it."
    )
    by: Names = Field(default=(), description="Columns to group by. Each group is one series.")
    order_by: Names = Field(
        default=(), description="The columns that define time order. By default, row order."
    )

    positional = ("columns", "periods")

    @property
    @override
    def traits(self) -> Traits:
        return Traits(
            skips_identifiers=True,
            default_kinds=("numeric",),
            requires_numeric=self.method == "difference",
        )

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("everything",) if self.method == "lag" else ("numeric", "temporal")

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        context.validate_excludes_target(self.by)
        if self.method == "difference" and context.target in context.columns:
            raise UsageError(
                t"A difference of the target contains the target, and would leak into the "
                t"features. Take its lags, and subtract those with Derive.",
                code="target_leakage",
            )
        order = RowOrder(context.match_columns(self.order_by), context.schema)
        yield from order.build_checks()
        pairs = [(name, period) for name in context.columns for period in self.periods]
        if not pairs:
            return
        shifted = {
            to_hidden_name(f"lag {period} {name}"): col(name).shift(period)
            for name, period in pairs
        }
        yield Window(
            shifted, context.build_group_key(self.by), order.key, overlap_rows=max(self.periods)
        )
        outputs = {}
        for name, period in pairs:
            lagged = order.mask_unordered(pl.col(to_hidden_name(f"lag {period} {name}")))
            if self.method == "lag":
                outputs[f"{name}_lag_{period}"] = lagged
                continue
            dtype = context.schema[name]
            outputs[f"{name}_diff_{period}"] = difference = _subtract(col(name), lagged, dtype)
            if bits := get_wide_integer_bits(dtype):
                overflow_mask = _has_difference_overflowed(
                    difference, col(name), lagged, dtype, bits
                )
                problem = (
                    f" differs from an earlier value by more than {bits} bits. Cast it to float."
                )
                yield Refuse(overflow_mask, format_name_and_value(name, dtype) + problem)
        yield Add(outputs)


def _subtract(value: pl.Expr, lagged: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_integer() and dtype not in INT128_TYPES:
        value = value.cast(pl.Int64, wrap_numerical=True)
        lagged = lagged.cast(pl.Int64, wrap_numerical=True)
    return value - lagged


def _has_difference_overflowed(
    difference: pl.Expr, value: pl.Expr, lagged: pl.Expr, dtype: pl.DataType, bits: int
) -> pl.Expr:
    if dtype.is_signed_integer():
        return has_sum_overflowed(difference, value, lagged, minus=True)
    return has_overflowed(difference, value.cast(pl.Float64) - lagged.cast(pl.Float64), bits)
