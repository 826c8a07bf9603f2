"""A histogram with fixed bin edges."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Literal, override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import to_finite_array
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine


@frozen_dataclass(eq=False)
class Histogram(Stat):
    """An array of counts of the finite values: below the first edge, between edges, and above.

    A value on an edge belongs to the bin that is `closed` on that side.
    """

    name = "histogram"

    value: pl.Expr
    edges: Sequence[float]
    closed: Literal["left", "right"] = "left"

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[np.ndarray]:
        count = partial(_count_partition, np.asarray(self.edges, np.float64), self.closed)
        return (yield Fold({VALUE: self.value.cast(pl.Float64)}, count, operator.add))


def count_per_bin(
    values: np.ndarray, edges: np.ndarray, closed: Literal["left", "right"]
) -> np.ndarray:
    # A vectorized sort is several times faster than a binary search per value.
    ends = np.searchsorted(np.sort(values), edges, closed)
    return np.diff(ends, prepend=0, append=len(values))


def _count_partition(
    edges: np.ndarray, closed: Literal["left", "right"], columns: dict[str, pl.Series]
) -> np.ndarray:
    return count_per_bin(to_finite_array(columns[VALUE]), edges, closed)
