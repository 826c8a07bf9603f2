"""Builds the outlier mask, replacement value and reject reason from a column's learned bounds."""

import sys
from typing import Any

import polars as pl

from fastprep.core.expressions import lookup_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import to_hidden_name
from fastprep.stats import KEY
from fastprep.steps._common.floats import to_float
from fastprep.steps._common.reasons import format_name_and_value
from fastprep.steps.rows._bounds import get_rounding_tolerance

_MAX_FLOAT = sys.float_info.max


@frozen_dataclass
class ColumnBounds:
    """One column's bounds: literals, or with `by`, hidden columns that hold each row's bounds."""

    name: str
    dtype: pl.DataType
    learned: dict[str, Any]
    """The result of `BoundsEstimator.learn`."""
    by: pl.Expr | None

    def build_group_lookups(self) -> dict[str, pl.Expr]:
        assert self.by is not None
        groups = self.learned["groups"]
        return {
            to_hidden_name(f"{key} {self.name}"): lookup_values(
                self.by, groups[KEY], groups[key], self.learned[key]
            )
            for key in groups.columns[1:]
        }

    def get_bound(self, key: str) -> pl.Expr:
        if self.by is None:
            return pl.lit(self.learned[key], pl.Float64)
        return pl.col(to_hidden_name(f"{key} {self.name}"))

    def build_outlier_mask(self) -> pl.Expr:
        value = to_float(self.name)
        low, high = (
            self.learned[key] if self.by is None else self.get_bound(key) for key in ("low", "high")
        )
        if low is None:
            return value.is_infinite().fill_null(False)
        tolerance = get_rounding_tolerance(low, high)
        low, high = low - tolerance, high + tolerance
        if self.by is not None:
            low, high = low.fill_null(-_MAX_FLOAT), high.fill_null(_MAX_FLOAT)
        else:
            low, high = max(low, -_MAX_FLOAT), min(high, _MAX_FLOAT)
        is_outside = (value < low) | (value > high)
        # Polars ranks NaN above all numbers.
        return (is_outside & value.is_not_nan() if self.dtype.is_float() else is_outside).fill_null(
            False
        )

    def build_replacement(self, clip: bool) -> pl.Expr:
        """Return the nearer bound if `clip` is set and there are bounds, otherwise the median."""
        if not clip or (self.by is None and self.learned["low"] is None):
            return self.get_bound("centre")
        low, high = self.get_bound("low"), self.get_bound("high")
        bound = pl.when(to_float(self.name) < low).then(low).otherwise(high)
        return bound if self.by is None else bound.fill_null(self.get_bound("centre"))

    def build_reason(self) -> pl.Expr:
        value = to_float(self.name)
        low, high = (
            self.get_bound(key).round_sig_figs(12).cast(pl.String) for key in ("low", "high")
        )
        comparison = (
            pl.when(value < self.get_bound("low"))
            .then(" is below " + low)
            .otherwise(" is above " + high)
        )
        return format_name_and_value(self.name, self.dtype) + comparison.fill_null(" is infinite")
