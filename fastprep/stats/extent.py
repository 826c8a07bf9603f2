"""The minimum and maximum of a column, cheaper to compute than its `Moments`."""

import math
from typing import override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine


@frozen_dataclass
class Range:
    """The minimum and maximum finite value, as floats, and the count of infinite values."""

    min: float = math.inf
    max: float = -math.inf
    infinite: int = 0

    @property
    def is_empty(self) -> bool:
        return self.min > self.max

    def __add__(self, other: Range) -> Range:
        low, high = min(self.min, other.min), max(self.max, other.max)
        return Range(low, high, self.infinite + other.infinite)


@frozen_dataclass(eq=False)
class Extent(Stat):
    """The `Range` of a numeric column."""

    name = "extent"

    value: pl.Expr

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[Range]:
        return (yield Fold({VALUE: self.value}, _compute_range, Range.__add__))


def _compute_range(columns: dict[str, pl.Series]) -> Range:
    values = columns[VALUE]
    if values.null_count() == len(values):
        return Range()
    low, high = float(values.min()), float(values.max())  # type: ignore[arg-type]
    if math.isfinite(low) and math.isfinite(high):
        return Range(low, high)
    finite = _compute_range({VALUE: values.filter(values.is_finite())})
    return finite + Range(infinite=int(values.is_infinite().sum()))
