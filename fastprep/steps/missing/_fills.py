"""Learns a column's mean, median or mode, overall and per group, and fills its nulls with it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from fastprep.core.expressions import is_text, lookup_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import format_values
from fastprep.messages import Message
from fastprep.names import col
from fastprep.stats import KEY, VALUE, Counts, Moments, Quantiles, StatCoroutine, gather_coroutines
from fastprep.step import Context
from fastprep.steps._common.large_integers import round_to_type
from fastprep.steps._common.literals import build_literal

# With fewer values, a high distinct count does not indicate free text.
_MIN_FREE_TEXT_COUNT = 20


class FreeText:
    """Marks a free-text column, for which a mode would be meaningless."""


@frozen_dataclass
class ColumnImputer:
    strategy: str
    name: str
    dtype: pl.DataType
    keeps_type: bool = False
    """Set for integers that Float64 would round. Their fill is a whole number."""

    @property
    def result_type(self) -> pl.DataType:
        if self.keeps_type:
            return self.dtype
        is_averaged = self.strategy in ("mean", "median") and self.dtype.is_numeric()
        return pl.Float64() if is_averaged and not self.dtype.is_float() else self.dtype

    def learn(self, by: pl.Expr | None) -> StatCoroutine[tuple[Any, pl.DataFrame | None]]:
        """Return the overall fill value and a frame of fills per `by` group.

        The overall fill is None for an all-null column, and `FreeText` for free text.
        """
        if self.keeps_type and self.strategy == "mean":
            return (yield from self._learn_integer_mean(by))
        if by is None:
            return (yield from self._learn_overall_fill()), None
        overall, groups = yield from gather_coroutines(
            self._learn_overall_fill(), self._learn_group_fills(by)
        )
        return overall, groups

    def build_filled_column(
        self, overall: Any, groups: pl.DataFrame | None, by: pl.Expr | None
    ) -> pl.Expr:
        dtype = self.result_type
        if isinstance(dtype, pl.Enum) and overall is not None and overall not in dtype.categories:
            dtype = pl.Enum([*dtype.categories, overall])
        column = col(self.name).cast(dtype)
        if overall is None:
            return column
        if groups is not None and by is not None:
            group_fills, default_fill = groups[VALUE], overall
            if self._has_nanoseconds:
                group_fills = group_fills.to_physical()
                default_fill = pl.Series([overall], dtype=dtype).to_physical()[0]
            fill = lookup_values(pl.first(), groups[KEY], group_fills, default_fill).cast(dtype)
            function = partial(_fill_by_group, fill)
            return pl.map_batches([column, by], function, dtype, is_elementwise=True)
        if self.dtype.is_float():
            return (
                pl.when(column.is_not_nan()).then(column).otherwise(build_literal(overall, dtype))
            )
        return column.fill_null(build_literal(overall, dtype))

    @property
    def _statistic(self) -> str:
        if self.strategy == "mode" or not (self.dtype.is_numeric() or self.dtype.is_temporal()):
            return "mode"
        if self.strategy == "mean":
            return "mean"
        return "median" if self.result_type.is_float() else "lower median"

    @property
    def _has_nanoseconds(self) -> bool:
        """Whether the type has nanosecond precision, which Python's time types would lose."""
        return self.dtype == pl.Time or getattr(self.dtype, "time_unit", "") == "ns"

    def _learn_overall_fill(self) -> StatCoroutine[Any]:
        if not self._has_nanoseconds:
            return (yield from self._compute_statistic(col(self.name)))
        nanoseconds = yield from self._compute_statistic(col(self.name).to_physical())
        if nanoseconds is None or nanoseconds % 1000:
            return nanoseconds
        return pl.Series([nanoseconds]).cast(self.dtype)[0]

    def _compute_statistic(self, value: pl.Expr) -> StatCoroutine[Any]:
        is_auto = self.strategy == "auto"
        if self._statistic == "mean":
            return (yield Moments(value, with_std=False)).mean
        if self._statistic == "mode":
            counts = yield Counts(self._mask_non_finite(value), top=1)
            if (
                is_auto
                and is_text(self.dtype)
                and _is_mostly_distinct(counts.distinct, counts.total)
            ):
                return FreeText
            return counts.values[0] if counts.total else None
        [median] = yield Quantiles(value, [0.5], lower=self._statistic != "median")
        return median

    def _learn_integer_mean(
        self, by: pl.Expr | None
    ) -> StatCoroutine[tuple[Any, pl.DataFrame | None]]:
        """Average the offsets from the minimum, which keep the low digits of large integers."""
        summary = yield Moments(col(self.name), with_std=False)
        minimum = build_literal(int(summary.min), pl.Int128())
        offset = (col(self.name).cast(pl.Int128) - minimum).cast(pl.Float64)
        overall, groups = yield (
            Moments(offset, with_std=False),
            None if by is None else Moments(offset, by),
        )
        mean = round_to_type(pl.col("mean"), pl.Int128()) + minimum
        fill = mean.clip(minimum, build_literal(int(summary.max), pl.Int128())).cast(self.dtype)
        overall_fill = pl.DataFrame({"mean": [overall.mean]}).select(fill).item()
        return overall_fill, None if groups is None else groups.select(KEY, value=fill)

    def _learn_group_fills(self, by: pl.Expr) -> StatCoroutine[pl.DataFrame]:
        value = col(self.name)
        if self._statistic == "mean":
            return (yield Moments(value, by)).select(KEY, value="mean")
        if self._statistic == "mode":
            return (yield Counts(self._mask_non_finite(value), by, top=1)).table.select(KEY, VALUE)
        medians = yield Quantiles(value, [0.5], by, self._statistic != "median")
        return medians.select(KEY, value="q0")

    def _mask_non_finite(self, value: pl.Expr) -> pl.Expr:
        return pl.when(value.is_finite()).then(value) if self.dtype.is_float() else value


def _fill_by_group(fill: pl.Expr, columns: Sequence[pl.Series]) -> pl.Series:
    """Fill the first of `columns` by the keys in the second, looking up only the null rows."""
    series, keys = (column.alias("") for column in columns)
    null_mask = series.is_nan().fill_null(True) if series.dtype.is_float() else series.is_null()
    if (null_indices := null_mask.arg_true()).is_empty():
        return series
    return series.scatter(
        null_indices, keys.gather(null_indices).to_frame().select_seq(fill).to_series()
    )


def _is_mostly_distinct(distinct_count: int, non_null_count: int) -> bool:
    if non_null_count >= _MIN_FREE_TEXT_COUNT:
        return distinct_count > non_null_count / 2
    return distinct_count == non_null_count >= 3


def add_all_null_notice(context: Context, names: Sequence[str]) -> None:
    if names:
        columns = format_values(names)
        text = t"Columns with no values to learn from stay as they are: {columns}."
        context.add_notice(Message(text, code="no_values"))
