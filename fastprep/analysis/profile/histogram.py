"""Computes histograms with rounded bin edges over the central range of the values."""

import math
from collections.abc import Sequence

import polars as pl

from fastprep.report.summaries import MAX_PLOTTED_MAGNITUDE, Bins
from fastprep.stats import StatCoroutine
from fastprep.stats.histogram import Histogram

TAIL_QUANTILES = (0.01, 0.05, 0.95, 0.99)
_BIN_COUNT = 36


def to_axis_units(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Convert `values` to Float64, in the units of `Bins`."""
    if isinstance(dtype, pl.Datetime):
        return values.dt.replace_time_zone(None).dt.epoch("ms") / 86_400e3
    if isinstance(dtype, pl.Duration):
        return values.dt.total_seconds(fractional=True)
    if dtype == pl.Time:
        return values.to_physical() / 3600e9
    return (values.to_physical() if dtype == pl.Date else values).cast(pl.Float64)


def get_central_range(low: float, high: float, quantiles: Sequence[float]) -> tuple[float, float]:
    """Return `(low, high)` without any long tail. `quantiles` are the values at TAIL_QUANTILES."""
    outer_low, inner_low, inner_high, outer_high = quantiles
    max_distance = 2 * (inner_high - inner_low) or 2 * (outer_high - outer_low) or math.inf
    low_candidates = (low, outer_low, inner_low - max_distance / 4)
    high_candidates = (high, outer_high, inner_high + max_distance / 4)
    return (
        next((bound for bound in low_candidates if bound >= inner_low - max_distance), low),
        next((bound for bound in high_candidates if bound <= inner_high + max_distance), high),
    )


def compute_bin_edges(low: float, high: float, is_integer: bool) -> list[float]:
    """Return equally spaced edges. If `is_integer`, they lie midway between integers."""
    low, high = (
        min(max(bound, -MAX_PLOTTED_MAGNITUDE), MAX_PLOTTED_MAGNITUDE) for bound in (low, high)
    )
    min_width = max(
        high / _BIN_COUNT - low / _BIN_COUNT,
        abs(high) * 1e-12,
        abs(low) * 1e-12,
        1 / MAX_PLOTTED_MAGNITUDE,
    )
    if is_integer or low == high:
        min_width = max(min_width, 1)
    power = 10.0 ** math.floor(math.log10(min_width))
    width = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_width)
    indices = range(math.floor(low / width), math.floor(high / width) + 2)
    offset = 0.5 if is_integer else 0
    return [float(f"{index * width:.15g}") - offset for index in indices]


def compute_histogram(value: pl.Expr, edges: Sequence[float]) -> StatCoroutine[Bins]:
    below, *counts, above = (yield Histogram(value, edges)).tolist()
    return Bins(list(edges), counts, below, above)
