"""The mean distance of rows from their centroid."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import to_float_array
from fastprep.stats.base import KEY, Fold, Stat, StatBudget, StatCoroutine


@frozen_dataclass(eq=False)
class MeanCentroidDistance(Stat):
    """The mean Euclidean distance to their centroid of the rows for which `where` is true.

    `row_count` counts those rows. Rows with a null or non-finite value are ignored, and the
    result is None if no row remains.
    """

    name = "mean_centroid_distance"

    columns: Sequence[pl.Expr]
    where: pl.Expr
    row_count: int

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[float | None]:
        if not self.columns:
            return None
        inputs = {KEY: self.where} | {
            str(index): column for index, column in enumerate(self.columns)
        }
        blocks = None
        if 8 * self.row_count * len(self.columns) <= budget.gather_bytes:
            blocks = yield Fold(inputs, _collect_partition, operator.add)
            totals = np.sum([_sum_block(block) for block in blocks], axis=0)
        else:
            totals = yield Fold(inputs, _sum_partition, operator.add)
        if not (count := totals[-1]):
            return None
        centroid = totals[:-1] / count
        if blocks is not None:
            return float(sum(_sum_distances(centroid, block) for block in blocks) / count)
        total = yield Fold(inputs, partial(_sum_partition_distances, centroid), operator.add)
        return float(total / count)


def _collect_partition(columns: dict[str, pl.Series]) -> list[np.ndarray]:
    """Return the selected finite rows as one array of shape (columns, rows)."""
    where, *values = columns.values()
    rows = where.arg_true()
    block = np.array([to_float_array(column.gather(rows).cast(pl.Float64)) for column in values])
    is_finite = np.isfinite(block)
    return [block if is_finite.all() else block[:, is_finite.all(axis=0)]]


def _sum_block(block: np.ndarray) -> np.ndarray:
    return np.append(block.sum(axis=1), block.shape[1])


def _sum_distances(centroid: np.ndarray, block: np.ndarray) -> float:
    differences = block - centroid[:, None]
    return np.sqrt(np.square(differences, out=differences).sum(axis=0)).sum()


def _sum_partition(columns: dict[str, pl.Series]) -> np.ndarray:
    return _sum_block(*_collect_partition(columns))


def _sum_partition_distances(centroid: np.ndarray, columns: dict[str, pl.Series]) -> float:
    return _sum_distances(centroid, *_collect_partition(columns))
