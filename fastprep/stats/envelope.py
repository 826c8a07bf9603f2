"""The minimum and maximum per bin of consecutive rows, to plot a series of any length."""

from functools import partial
from typing import override

import numpy as np
import polars as pl

from fastprep.core.expressions import get_source_row_index
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import to_float_array
from fastprep.stats.base import KEY, VALUE, Fold, Stat, StatBudget, StatCoroutine


@frozen_dataclass(eq=False)
class Envelope(Stat):
    """An array of shape (2, bins): the minimum and the maximum finite value of each bin.

    A bin is `bin_width` consecutive source rows. A bin with no finite value gives NaN.
    """

    name = "envelope"

    value: pl.Expr
    bin_width: int
    bin_count: int

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[np.ndarray]:
        inputs = {KEY: get_source_row_index(), VALUE: self.value.cast(pl.Float64)}
        return (
            yield Fold(
                inputs, partial(_compute_extremes, self.bin_width, self.bin_count), _merge_extremes
            )
        )


def _compute_extremes(bin_width: int, bin_count: int, columns: dict[str, pl.Series]) -> np.ndarray:
    extremes = np.full((2, bin_count), np.nan)
    row_indices, values = columns[KEY].to_numpy(), to_float_array(columns[VALUE])
    if len(row_indices):
        values = np.where(np.isinf(values), np.nan, values)
        spanned = np.arange(row_indices[0] // bin_width, row_indices[-1] // bin_width + 1)
        starts = np.unique(np.searchsorted(row_indices, spanned * bin_width))
        bins = row_indices[starts] // bin_width
        extremes[:, bins] = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    return extremes


def _merge_extremes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
