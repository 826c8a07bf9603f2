"""The Pearson correlation of each of many columns with one other column."""

from collections.abc import Mapping
from typing import NamedTuple, override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import to_hidden_name
from fastprep.stats.arrays import to_float_array
from fastprep.stats.base import Fold, Stat, StatBudget, StatCoroutine

_OTHER = to_hidden_name("other")
_SAMPLE_SIZE = 64
# BLAS is faster than `sum` and `einsum`, and stays on the calling thread at this vector length.
_BLOCK_SIZE = 1024


@frozen_dataclass(eq=False)
class Correlations(Stat):
    """Pearson's r of each of `columns` with `other`, over the rows where both are finite.

    The cost is linear in the column count, whereas that of `Covariance` is quadratic.
    A constant column gives 0, and overflow gives NaN.
    """

    name = "correlations"

    columns: Mapping[str, pl.Expr]
    other: pl.Expr

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[np.ndarray]:
        sums = yield Fold(
            {_OTHER: self.other, **self.columns}, _compute_partition_sums, _merge_sums
        )
        sums = np.where(np.isfinite(sums).all(axis=0), sums, np.nan)
        denominator = np.sqrt(sums[3]) * np.sqrt(sums[4])
        return np.clip(sums[5] / np.where(denominator > 0, denominator, np.inf), -1, 1)


def _compute_partition_sums(columns: dict[str, pl.Series]) -> np.ndarray:
    """Return six rows: count, two means, two sums of squared deviations, sum of cross products."""
    other, *arrays = map(to_float_array, columns.values())
    sums = np.zeros((len(arrays), 6))
    if not len(other):
        return sums.T
    with np.errstate(invalid="ignore", over="ignore"):
        other_sums = _compute_column_sums(other)
        for column_sums, values in zip(sums, arrays, strict=True):
            x, y = _compute_column_sums(values), other_sums
            if not np.isfinite(x.mean + y.mean):
                is_finite = np.isfinite(values) & np.isfinite(other)
                if not is_finite.any():
                    continue
                x, y = (
                    _compute_column_sums(values[is_finite]),
                    _compute_column_sums(other[is_finite]),
                )
            products = _compute_dot(x.offsets, y.offsets) - x.total * y.total / len(x.offsets)
            column_sums[:] = len(x.offsets), x.mean, y.mean, x.squares, y.squares, products
    return sums.T


class _ColumnSums(NamedTuple):
    offsets: np.ndarray
    """The values minus an origin: 0 if they are near 0, else the first, so a constant gives 0."""
    total: float
    mean: float
    squares: float


def _compute_column_sums(values: np.ndarray) -> _ColumnSums:
    origin = 0.0 if abs(values[0]) < 2 * np.ptp(values[:_SAMPLE_SIZE]) else values[0]
    offsets = values - origin if origin else values
    total = _compute_dot(offsets)
    squares = _compute_dot(offsets, offsets) - total * total / len(offsets)
    return _ColumnSums(offsets, total, origin + total / len(offsets), max(squares, 0))


def _compute_dot(first: np.ndarray, second: np.ndarray | None = None) -> float:
    """Return the dot product, or the sum of `first` if `second` is None."""
    blocked_length = len(first) // _BLOCK_SIZE * _BLOCK_SIZE
    blocks, remainder = first[:blocked_length].reshape(-1, _BLOCK_SIZE), first[blocked_length:]
    if second is None:
        return np.vecdot(blocks, np.ones(_BLOCK_SIZE)).sum() + remainder.sum()
    return (
        np.vecdot(blocks, second[:blocked_length].reshape(-1, _BLOCK_SIZE)).sum()
        + remainder @ second[blocked_length:]
    )


@np.errstate(over="ignore", invalid="ignore")
def _merge_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    merged = first + second
    fraction = second[0] / np.maximum(merged[0], 1)
    x, y = deltas = second[1:3] - first[1:3]
    merged[1:3] = first[1:3] + deltas * fraction
    merged[3:] += first[0] * fraction * np.array([x * x, y * y, x * y])
    return merged
