"""Exact order statistics of groups that exceed a bucket, in passes that all such groups share.

Sampled values split each group into intervals. One pass counts the values in every interval, and
a second collects only the intervals that contain a requested rank.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import filter_finite_rows
from fastprep.stats.base import KEY, VALUE, Exchange, Fold, StatCoroutine, concat_partials

_INTERVAL, _COUNT, _OFFSET, _INDEX = "interval", "count", "offset", "index"


def select_ranks(
    group_index: pl.Expr,
    value: pl.Expr,
    sample: pl.DataFrame,
    get_ranks: Callable[[int], Sequence[int]],
) -> StatCoroutine[tuple[np.ndarray, pl.Series]]:
    """Return each group's count of finite values, and the values at `get_ranks(count)` in turn.

    `group_index` counts from 0, and is null for other rows. `sample` has that index as `KEY` and
    finite values as `VALUE`, with at least one row for each group.
    """
    intervals, inputs = _Intervals.from_sample(sample), {KEY: group_index, VALUE: value}
    counts = yield Fold(inputs, intervals.count_values, operator.add)
    starts = np.concatenate([[0], counts.cumsum()])
    group_starts = starts[intervals.first_indices]
    group_sizes = np.diff(group_starts, append=starts[-1])
    ranks = np.array([get_ranks(size) for size in group_sizes.tolist()])
    ranks = (ranks + group_starts[:, None]).ravel()
    indices = np.searchsorted(starts, ranks, "right") - 1
    requests = pl.DataFrame({_INTERVAL: indices, _OFFSET: ranks - starts[indices]})
    is_requested = np.zeros(len(counts), bool)
    is_requested[indices] = True
    selected = yield Exchange(
        inputs,
        partial(intervals.collect_values, is_requested),
        concat_partials,
        [_INTERVAL],
        partial(_select_offsets, requests.with_row_index(_INDEX)),
    )
    return group_sizes, selected.sort(_INDEX)[VALUE]


@frozen_dataclass(eq=False)
class _Intervals:
    """A partition of all (group, value) pairs, in sort order.

    Each sampled value is an interval of its own, so ties cannot inflate the ones beside it.
    """

    splitters: pl.Series
    """The distinct sampled values of all groups, sorted."""
    lower_bounds: np.ndarray
    """The smallest code, as `_encode_rows` defines it, of each interval."""
    first_indices: np.ndarray
    """The index of each group's first interval."""

    @classmethod
    def from_sample(cls, sample: pl.DataFrame) -> Self:
        splitters = sample[VALUE].to_physical().unique().sort()
        codes = _encode_rows(splitters, sample)
        group_codes = np.arange(sample[KEY].n_unique()) * _count_codes(splitters)
        lower_bounds = np.unique(np.concatenate([group_codes, codes, codes + 1]))
        return cls(splitters, lower_bounds, np.searchsorted(lower_bounds, group_codes))

    def count_values(self, columns: dict[str, pl.Series]) -> np.ndarray:
        _, indices = self._locate_rows(columns)
        return np.bincount(indices, minlength=len(self.lower_bounds))

    def collect_values(
        self, is_requested: np.ndarray, columns: dict[str, pl.Series]
    ) -> pl.DataFrame:
        """Return the distinct values of the requested intervals, with their counts."""
        rows, indices = self._locate_rows(columns)
        rows = pl.DataFrame({_INTERVAL: indices, VALUE: rows[VALUE]})
        rows = rows.filter(pl.Series(is_requested[indices]))
        return rows.group_by(_INTERVAL, VALUE).agg(pl.len().cast(pl.Int64).alias(_COUNT))

    def _locate_rows(self, columns: dict[str, pl.Series]) -> tuple[pl.DataFrame, np.ndarray]:
        rows = filter_finite_rows(columns).drop_nulls(KEY).collect(engine="in-memory")
        codes = _encode_rows(self.splitters, rows)
        return rows, np.searchsorted(self.lower_bounds, codes, "right") - 1


def _count_codes(splitters: pl.Series) -> int:
    return 2 * len(splitters) + 1


def _encode_rows(splitters: pl.Series, rows: pl.DataFrame) -> np.ndarray:
    """Map rows to integers that sort by group, then by value relative to `splitters`."""
    values = rows[VALUE].to_physical()
    indices = splitters.search_sorted(values, "left")
    is_splitter = splitters.gather(indices.clip(upper_bound=len(splitters) - 1)) == values
    codes = 2 * indices.to_numpy().astype(np.int64) + is_splitter.to_numpy()
    return codes + rows[KEY].to_numpy() * _count_codes(splitters)


def _select_offsets(requests: pl.DataFrame, counts: pl.DataFrame) -> pl.DataFrame:
    """Return the values for the `requests` whose intervals are in `counts`."""
    counts = counts.sort(_INTERVAL, VALUE)
    requests = requests.join(counts, on=_INTERVAL, how="semi")
    starts = np.concatenate([[0], counts[_COUNT].to_numpy().cumsum()])
    first_rows = np.searchsorted(counts[_INTERVAL].to_numpy(), requests[_INTERVAL].to_numpy())
    ranks = starts[first_rows] + requests[_OFFSET].to_numpy()
    values = counts[VALUE].gather(np.searchsorted(starts, ranks, "right") - 1)
    return pl.DataFrame({_INDEX: requests[_INDEX], VALUE: values})
