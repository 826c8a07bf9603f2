"""Computes the statistics of one column of a profile."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import polars as pl

from fastprep.analysis.profile.histogram import (
    TAIL_QUANTILES,
    compute_bin_edges,
    compute_histogram,
    get_central_range,
    to_axis_units,
)
from fastprep.analysis.profile.numeric_checks import NumericChecks, check_numbers
from fastprep.analysis.profile.text_checks import TextChecks, check_text
from fastprep.core.expressions import is_missing, is_text
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.operators.sample import is_opaque
from fastprep.names import col
from fastprep.report.summaries import MAX_DISCRETE_VALUE_COUNT, ColumnProfile, ValueCount
from fastprep.stats import (
    Count,
    Moments,
    Quantiles,
    StatCoroutine,
    Summary,
    ValueCounts,
    gather_coroutines,
)
from fastprep.stats.envelope import Envelope
from fastprep.stats.top_values import TopValues
from fastprep.steps.rows._bounds import get_rounding_tolerance

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_MIN_TOP_VALUE_COUNT = 200

type ColumnChecks = NumericChecks | TextChecks | None


@frozen_dataclass
class ProfileLimits:
    """The per-column limits, which depend on the size of the table."""

    top_value_count: int
    """The number of most frequent strings to check."""
    long_text_columns: Collection[str]
    """Columns whose strings are too long to hold `top_value_count` of them in memory."""
    interval_row_count: int
    interval_count: int


def profile_column(
    name: str, dtype: pl.DataType, role: str, limits: ProfileLimits
) -> StatCoroutine[tuple[ColumnProfile, ColumnChecks]]:
    values, is_temporal = col(name), dtype.is_temporal()
    is_ordered = is_temporal or dtype.is_numeric()
    if not is_text(dtype):
        top_count = MAX_DISCRETE_VALUE_COUNT
    elif role == "id" or name in limits.long_text_columns:
        top_count = _MIN_TOP_VALUE_COUNT
    else:
        top_count = limits.top_value_count
    results = yield {
        "missing": Count(is_missing(name, dtype)),
        "top_values": None if is_opaque(dtype) else TopValues(values, dtype, top_count),
        "summary": Moments(values) if is_ordered else None,
        "quantiles": Quantiles(values, QUANTILES, lower=is_temporal)
        if is_ordered and role != "id"
        else None,
    }
    column = ColumnProfile(name, dtype, role, results["missing"])
    top_values, summary = results["top_values"], results["summary"]
    if top_values is None:
        return column, None
    column = replace(
        column,
        distinct=top_values.distinct,
        common=to_value_counts(top_values, MAX_DISCRETE_VALUE_COUNT),
    )
    if is_text(dtype):
        return column, (yield from check_text(column, top_values))
    if summary is None or not summary.count:
        return replace(column, infinite=summary.infinite if summary else 0), None
    if role == "id":
        return replace(column, min=summary.min, max=summary.max), None
    quantiles = dict(zip(QUANTILES, results["quantiles"], strict=True))
    column = replace(column, min=summary.min, max=summary.max, quantiles=quantiles)
    if is_temporal:
        return replace(column, histogram=(yield from _compute_column_histogram(column))), None
    column = replace(column, mean=summary.mean, std=summary.std, infinite=summary.infinite)
    bins, outlier_fields, checks = yield from gather_coroutines(
        _compute_column_histogram(column),
        _compute_outlier_fields(column, summary, limits),
        check_numbers(column, summary),
    )
    return replace(column, histogram=bins, **outlier_fields), checks


def to_value_counts(top_values: ValueCounts, max_count: int) -> list[ValueCount]:
    return [ValueCount(*row) for row in top_values.table.head(max_count).iter_rows()]


def _compute_column_histogram(column: ColumnProfile) -> StatCoroutine[Any]:
    dtype, bounds = (
        column.dtype,
        [column.min, column.max, *(column.quantiles[quantile] for quantile in TAIL_QUANTILES)],
    )
    if dtype.is_temporal():
        bounds = list(
            pl.select(to_axis_units(pl.lit(pl.Series(bounds, dtype=dtype)), dtype)).to_series()
        )
    low, high, *quantiles = map(float, bounds)
    is_integer = dtype.is_integer() or dtype == pl.Date
    edges = compute_bin_edges(*get_central_range(low, high, quantiles), is_integer)
    return (yield from compute_histogram(to_axis_units(col(column.name), dtype), edges))


def _compute_outlier_fields(
    column: ColumnProfile, summary: Summary, limits: ProfileLimits
) -> StatCoroutine[dict[str, Any]]:
    value = to_axis_units(col(column.name), column.dtype)
    q1, q3 = column.quantiles[0.25], column.quantiles[0.75]
    iqr_bounds = _expand_range(q1, q3, 1.5 * (q3 - q1))
    zscore_bounds = _expand_range(summary.mean, summary.mean, 3 * summary.std)
    inlier_summary, zscore_inlier_count, envelope = yield [
        iqr_bounds and Moments(pl.when(_is_within(value, *iqr_bounds)).then(value)),
        zscore_bounds and Count(_is_within(value, *zscore_bounds)),
        Envelope(value, limits.interval_row_count, limits.interval_count),
    ]
    inlier_summary = inlier_summary or summary
    if zscore_inlier_count is None:
        zscore_inlier_count = summary.count
    non_null_count = summary.count + summary.infinite
    return {
        "outliers": {
            "iqr": non_null_count - inlier_summary.count,
            "zscore": non_null_count - zscore_inlier_count,
        },
        "bounds": iqr_bounds,
        "whiskers": (float(inlier_summary.min), float(inlier_summary.max))
        if inlier_summary.count
        else None,
        "envelope": envelope,
    }


def _expand_range(start: float, end: float, margin: float) -> tuple[float, float] | None:
    return (start - margin, end + margin) if 0 < margin < math.inf else None


def _is_within(value: pl.Expr, low: float, high: float) -> pl.Expr:
    tolerance = get_rounding_tolerance(low, high)
    return value.is_between(low - tolerance, high + tolerance) & value.is_finite()
