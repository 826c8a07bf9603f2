"""Stratified random sampling with exact sizes, without holding the rows in memory."""

from functools import partial
from typing import override

import numpy as np
import polars as pl

from fastprep.core.expressions import gather_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.base import KEY, VALUE, Fold, Stat, StatBudget, StatCoroutine

_MAX_KEY = np.iinfo(np.uint64).max
_MAX_COMPARED_STRATA = 3  # With so few, a comparison per stratum is faster than a lookup per row.
_MARGIN = 6.0  # In standard errors. A rank outside its bracket is rare, and costs one more pass.

# A bracket is a key interval that is expected to contain a stratum's cutoff.
# Per stratum, the count of keys below its bracket; then (strata, keys) chunks inside the brackets.
type _BracketScan = tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]


@frozen_dataclass(eq=False)
class StratifiedCutoffs(Stat):
    """A predicate that selects the `target_sizes` rows with the lowest keys in each stratum.

    `random_key` is a uniform UInt64, and `stratum` an index into `sizes` and `target_sizes`. Rows
    where either is null are ignored. Rows with equal keys are all selected or all excluded,
    whichever is closer to the target size.
    """

    name = "stratified_cutoffs"

    random_key: pl.Expr
    stratum: pl.Expr
    sizes: np.ndarray
    target_sizes: np.ndarray

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[pl.Expr]:
        pending = np.flatnonzero((self.target_sizes > 0) & (self.target_sizes < self.sizes))
        cutoffs, is_sampled = np.full(len(self.sizes), _MAX_KEY), self.target_sizes > 0
        margin = _MARGIN
        while len(pending):
            scan = partial(_scan_brackets, *self._compute_brackets(pending, margin))
            below, chunks = yield Fold(
                {KEY: self.stratum, VALUE: self.random_key}, scan, _merge_scans
            )
            strata, keys = map(np.concatenate, zip(*chunks, strict=True))
            order = np.lexsort((keys, strata))
            strata, keys = strata[order], keys[order]
            starts = np.searchsorted(strata, pending)
            indices = starts + self.target_sizes[pending] - below[pending] - 1
            is_found = (indices >= starts) & (indices < np.searchsorted(strata, pending, "right"))
            for stratum, start, index in zip(
                pending[is_found], starts[is_found], indices[is_found], strict=True
            ):
                first, last = _find_tie_range(keys, strata, start, index)
                excludes_ties = last - index > index + 1 - first
                cutoffs[stratum] = keys[index] - np.uint64(excludes_ties)
            pending, margin = pending[~is_found], margin * 8
        cutoff = (
            pl.lit(cutoffs[0])
            if len(cutoffs) == 1
            else gather_values(pl.Series(cutoffs), self.stratum)
        )
        is_selected = self.random_key <= cutoff
        return (
            is_selected
            if is_sampled.all()
            else is_selected & gather_values(pl.Series(is_sampled), self.stratum)
        )

    def _compute_brackets(
        self, pending: np.ndarray, margin: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each stratum's bounds on its cutoff. Keys are uniform, so rank predicts value."""
        sizes = self.sizes[pending]
        fraction, half_width = self.target_sizes[pending] / sizes, margin / 2 / np.sqrt(sizes)
        low, high = np.full(len(self.sizes), _MAX_KEY), np.zeros(len(self.sizes), np.uint64)
        low[pending] = (np.clip(fraction - half_width, 0, 1) * 2.0**63).astype(
            np.uint64
        ) << np.uint64(1)
        high[pending] = ~(
            (np.clip(1 - fraction - half_width, 0, 1) * 2.0**63).astype(np.uint64) << np.uint64(1)
        )
        return low, high


def _find_tie_range(
    keys: np.ndarray, strata: np.ndarray, start: int, index: int
) -> tuple[int, int]:
    """Return the first and last index in the stratum whose key equals `keys[index]`."""
    stratum_keys = keys[start : np.searchsorted(strata, strata[index], "right")]
    return start + stratum_keys.searchsorted(keys[index]), start + stratum_keys.searchsorted(
        keys[index], "right"
    ) - 1


def _scan_brackets(
    low: np.ndarray, high: np.ndarray, columns: dict[str, pl.Series]
) -> _BracketScan:
    rows = pl.DataFrame(columns)
    rows = rows.drop_nulls() if any(column.has_nulls() for column in rows) else rows
    strata, keys = rows[KEY].to_numpy(), rows[VALUE].to_numpy()
    if len(pending := np.flatnonzero(low <= high)) > _MAX_COMPARED_STRATA:
        below = keys < low.take(strata)
        inside = ~below & (keys <= high.take(strata))
        counts = np.bincount(strata.compress(below), minlength=len(low))
    else:
        counts, inside = np.zeros(len(low), np.int64), np.zeros(len(keys), bool)
        for stratum in pending.tolist():
            in_stratum = strata == stratum
            below = in_stratum & (keys < low[stratum])
            counts[stratum] = np.count_nonzero(below)
            inside |= (in_stratum ^ below) & (keys <= high[stratum])
    indices = np.flatnonzero(inside)
    return counts, [(strata[indices], keys[indices])]


def _merge_scans(first: _BracketScan, second: _BracketScan) -> _BracketScan:
    return first[0] + second[0], first[1] + second[1]
