"""One k-means iteration: per-cluster sums of the rows nearest to each center."""

import operator
from collections.abc import Mapping
from functools import partial
from typing import override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import to_float_array
from fastprep.stats.base import Fold, Stat, StatBudget, StatCoroutine

_BLOCK_ELEMENTS = 1 << 16


@frozen_dataclass(eq=False)
class NearestSums(Stat):
    """An array with one row per center: the column sums of its nearest rows, then their count.

    Differences are divided by each column's scale. Rows with a non-finite value are ignored.
    """

    name = "nearest_sums"

    columns: Mapping[str, pl.Expr]
    centers: np.ndarray
    units: np.ndarray

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[np.ndarray]:
        return (
            yield Fold(
                self.columns, partial(_sum_by_center, self.centers, self.units), operator.add
            )
        )


def find_nearest_center(
    centers: np.ndarray, units: np.ndarray, columns: list[np.ndarray]
) -> np.ndarray:
    """Return each row's nearest center index, or the center count if the row is not finite."""
    center_count, row_count = len(centers), len(columns[0])
    origin = centers.mean(axis=0)
    shifted = (centers - origin) / units
    factors = np.column_stack([-2 * shifted / units, np.square(shifted).sum(axis=1)])
    descending = np.arange(center_count, 0, -1, dtype=np.min_scalar_type(center_count))[:, None]
    block_size = max(_BLOCK_ELEMENTS // max(center_count, len(columns)), 256)
    labels = np.empty(row_count, descending.dtype)
    for start in range(0, row_count, block_size):
        block = np.ones((len(columns) + 1, min(block_size, row_count - start)))
        for block_row, column, offset in zip(block, columns, origin, strict=False):
            np.subtract(column[start : start + block_size], offset, out=block_row)
        with np.errstate(invalid="ignore", over="ignore"):
            scores = factors @ block
        min_scores = scores.min(axis=0)
        min_scores[np.isinf(min_scores)] = np.nan
        # `argmin` along a short axis is several times slower than these whole-row operations.
        labels[start : start + block_size] = center_count - (
            (scores == min_scores) * descending
        ).max(axis=0)
    return labels


def _sum_by_center(
    centers: np.ndarray, units: np.ndarray, columns: dict[str, pl.Series]
) -> np.ndarray:
    arrays = list(map(to_float_array, columns.values()))
    labels = find_nearest_center(centers, units, arrays).astype(np.intp)
    sums = [np.bincount(labels, weights, len(centers) + 1) for weights in (*arrays, None)]
    return np.column_stack(sums)[:-1]
