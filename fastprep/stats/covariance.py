"""Covariances and correlations, each over the rows where both columns are finite."""

from collections.abc import Mapping
from functools import reduce
from typing import override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import to_float_array
from fastprep.stats.base import Fold, Stat, StatBudget, StatCoroutine
from fastprep.stats.reserve import MemoryReservation

_BLOCK_ELEMENTS = 1 << 18
_MIN_BLOCK_ROWS = 2048
_BYTES_PER_PAIR = 160
_RELATIVE_TOLERANCE = 1e-13


@frozen_dataclass(eq=False)
class Covariances:
    """Square matrices in column order. `[i, j]` covers the rows where both i and j are finite."""

    count: np.ndarray
    means: np.ndarray
    """The mean of column i, or 0 with no rows."""
    squares: np.ndarray
    """The sum of column i's squared deviations, which is exactly 0 for a constant."""
    products: np.ndarray
    """The sum of the products of both columns' deviations."""

    @property
    def mean(self) -> np.ndarray:
        """Each column's mean, or NaN where it has no values."""
        return np.where(self.count.diagonal() > 0, self.means.diagonal(), np.nan)

    @property
    def covariance(self) -> np.ndarray:
        """The sample covariance (ddof=1), as in pandas. NaN with fewer than two rows."""
        return self.products / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    @np.errstate(over="ignore", invalid="ignore")
    def correlation(self) -> np.ndarray:
        """Pearson's r. NaN where either column is constant."""
        # Merging leaves rounding noise where a column is constant only on a pair's shared rows.
        noise_floor = _RELATIVE_TOLERANCE**2 * (
            self.squares.diagonal()[:, None] + self.count * self.means**2 / 1e4
        )
        norms = np.sqrt(np.where(self.squares > noise_floor, self.squares, np.nan))
        return np.clip(self.products / (norms * norms.T), -1, 1)

    def __add__(self, other: Covariances) -> Covariances:
        count = self.count + other.count
        fraction = other.count / np.maximum(count, 1)
        delta, weight = other.means - self.means, self.count * fraction
        return Covariances(
            count,
            self.means + delta * fraction,
            self.squares + other.squares + delta * weight * delta,
            self.products + other.products + delta * weight * delta.T,
        )


@frozen_dataclass(eq=False)
class Covariance(Stat):
    """The `Covariances` of one or more numeric or boolean columns."""

    name = "covariance"

    columns: Mapping[str, pl.Expr]

    @staticmethod
    def reserve_memory(column_count: int) -> MemoryReservation:
        purpose = f"the covariances of {column_count:,} columns"
        return MemoryReservation(_BYTES_PER_PAIR * column_count**2, purpose, "choose fewer columns")

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[Covariances]:
        yield from self.reserve_memory(len(self.columns)).solve(budget)
        return (yield Fold(self.columns, _compute_partition, Covariances.__add__))


def _compute_partition(columns: dict[str, pl.Series]) -> Covariances:
    arrays = [_to_array(series) for series in columns.values()]
    column_count, row_count = len(arrays), len(arrays[0])
    if not row_count:
        return Covariances(
            np.zeros((column_count, column_count), np.int64),
            *np.zeros((3, column_count, column_count)),
        )
    block_size = max(_BLOCK_ELEMENTS // column_count, _MIN_BLOCK_ROWS)
    blocks = (
        np.array([array[start : start + block_size] for array in arrays], np.float64)
        for start in range(0, row_count, block_size)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(Covariances.__add__, map(_compute_block, blocks))


def _to_array(series: pl.Series) -> np.ndarray:
    is_zero_copy = series.dtype in (pl.Float32, pl.Int64, pl.Int32) and not series.has_nulls()
    return series.to_numpy() if is_zero_copy else to_float_array(series.cast(pl.Float64))


def _compute_block(block: np.ndarray) -> Covariances:
    """Return the covariances of `block`, of shape (columns, rows). Overwrites `block`."""
    column_count, row_count = block.shape
    incomplete = np.flatnonzero(~np.isfinite(block.sum(axis=1)))
    is_finite = np.isfinite(block[incomplete])
    # Subtracting a column's first finite value removes its offset and makes a constant exactly 0.
    first = block[:, 0].copy()
    first[incomplete] = np.where(
        is_finite.any(axis=1), block[incomplete, is_finite.argmax(axis=1)], 0
    )
    block -= first[:, None]
    block[incomplete] = np.where(is_finite, block[incomplete], 0)
    finite_counts = np.full(column_count, float(row_count))
    finite_counts[incomplete] = np.count_nonzero(is_finite, axis=1)
    center = block.sum(axis=1) / np.maximum(finite_counts, 1)
    block -= center[:, None]
    block[incomplete] *= is_finite

    products = block @ block.T
    count, sums, squares = (
        np.repeat(per_column[:, None], column_count, axis=1)
        for per_column in (finite_counts, np.zeros(column_count), products.diagonal())
    )
    if len(incomplete):
        weights = is_finite.astype(np.float64)
        count[:, incomplete] = finite_counts[incomplete]
        count[np.ix_(incomplete, incomplete)] = weights @ weights.T
        sums[:, incomplete] = block @ weights.T
        squares[:, incomplete] = np.square(block, out=block) @ weights.T
    shift = sums / np.maximum(count, 1)
    centered_squares = squares - sums * shift
    return Covariances(
        count.astype(np.int64),
        np.where(count > 0, (first + center)[:, None] + shift, 0),
        np.where(centered_squares > _RELATIVE_TOLERANCE * squares, centered_squares, 0),
        products - sums * shift.T,
    )
