"""Count, mean, standard deviation, minimum and maximum."""

import math
from functools import partial
from typing import Any, override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import filter_finite_rows, from_physical, to_finite_array
from fastprep.stats.base import (
    KEY,
    VALUE,
    Exchange,
    Fold,
    Stat,
    StatBudget,
    StatCoroutine,
    concat_partials,
)

_MAX_MEAN_TO_STD_RATIO = 1e6
"""Polars' variance needs no copy, but loses precision beyond this ratio of mean to std."""


@frozen_dataclass
class Summary:
    """Moments of the finite values. If `count` is 0, `mean`, `min` and `max` are None."""

    count: int = 0
    mean: Any = None
    squares: float = 0.0
    """The sum of squared deviations from the mean."""
    min: Any = None
    max: Any = None
    infinite: int = 0

    @property
    def std(self) -> float:
        """The population standard deviation (ddof=0), which is exactly 0 for a constant."""
        return 0.0 if self.min == self.max else math.sqrt(self.squares / self.count)

    def __add__(self, other: Summary) -> Summary:
        infinite = self.infinite + other.infinite
        if not (self.count and other.count):
            return Summary(**{**vars(self if self.count else other), "infinite": infinite})
        count, delta = self.count + other.count, other.mean - self.mean
        return Summary(
            count,
            self.mean + delta * (other.count / count),
            self.squares + other.squares + delta * delta * (self.count * other.count / count),
            min(self.min, other.min),
            max(self.max, other.max),
            infinite,
        )


@frozen_dataclass(eq=False)
class Moments(Stat):
    """A `Summary` or, `by` group, a frame of `key`, `count`, `mean`, `std`, `min` and `max`.

    The mean of a temporal column is in its physical unit, such as days or microseconds.
    """

    name = "moments"

    value: pl.Expr
    by: pl.Expr | None = None
    with_std: bool = True
    """If False, the `Summary` takes half the time, and its `std` is NaN."""

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[Any]:
        if self.by is None:
            return (
                yield Fold({VALUE: self.value}, partial(_summarize, self.with_std), Summary.__add__)
            )
        inputs = {KEY: self.by, VALUE: self.value}
        groups = yield Exchange(inputs, _summarize_groups, concat_partials, [KEY], _merge_groups)
        return groups.sort(KEY)


def _summarize(with_std: bool, columns: dict[str, pl.Series]) -> Summary:
    series = columns[VALUE]
    values = to_finite_array(series)
    non_finite_count = len(series) - series.null_count() - len(values)
    infinite = int(series.is_infinite().sum()) if non_finite_count else 0
    if not len(values):
        return Summary(infinite=infinite)
    low, high = from_physical(values.min(), series.dtype), from_physical(values.max(), series.dtype)
    floats = values.astype(np.float64, copy=False)
    if isinstance(series.dtype, pl.Decimal):
        floats = floats / 10.0**series.dtype.scale
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(floats[0] if low == high else floats.mean())
    if not with_std:
        squares = math.nan
    else:
        squares = 0.0 if low == high else _compute_variance(floats, mean) * len(values)
    return Summary(len(values), mean, squares, low, high, infinite)


def _compute_variance(values: np.ndarray, mean: float) -> float:
    variance: Any = pl.Series(values).var(ddof=0)
    if abs(mean) > _MAX_MEAN_TO_STD_RATIO * math.sqrt(variance):
        variance = pl.Series(values - mean).var(ddof=0)
    return variance


def _summarize_groups(columns: dict[str, pl.Series]) -> pl.DataFrame:
    value = pl.col(VALUE)
    number = value.cast(pl.Float64)
    summarize = partial(
        filter_finite_rows(columns).group_by(KEY).agg,
        count=pl.len().cast(pl.Int64),
        mean=number.mean(),
        min=value.min(),
        max=value.max(),
    )
    groups = summarize(variance=number.var(ddof=0)).collect()
    is_ill_conditioned = groups["mean"].abs() > _MAX_MEAN_TO_STD_RATIO * groups["variance"].sqrt()
    if (is_ill_conditioned & (groups["min"] != groups["max"])).any():
        return summarize(variance=(number - number.mean()).var(ddof=0)).collect()
    return groups


def _merge_groups(partials: pl.DataFrame) -> pl.DataFrame:
    count, mean, low, high = (pl.col(name) for name in ("count", "mean", "min", "max"))
    overall = (mean * count).sum().over(KEY) / count.sum().over(KEY)
    return (
        partials.lazy()
        .with_columns(overall=overall)
        .with_columns(squares=count * (pl.col("variance") + (mean - pl.col("overall")) ** 2))
        .group_by(KEY)
        .agg(count.sum(), pl.col("overall").first(), pl.col("squares").sum(), low.min(), high.max())
        .select(
            KEY,
            count,
            mean=pl.when(low == high).then(low.cast(pl.Float64)).otherwise("overall"),
            std=pl.when(low == high).then(0.0).otherwise((pl.col("squares") / count).sqrt()),
            min=low,
            max=high,
        )
        .collect()
    )
