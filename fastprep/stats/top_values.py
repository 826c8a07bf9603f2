"""The most frequent values and the distinct count of a high-cardinality column."""

from functools import partial
from typing import override

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.base import VALUE, Exchange, Stat, StatBudget, StatCoroutine
from fastprep.stats.counts import COUNT, Counts, ValueCounts

_MIN_COLLAPSED_RUN = 6
_SORTABLE_DTYPES = (pl.Int32, pl.Int64, pl.UInt32, pl.UInt64, pl.Float32, pl.Float64)


@frozen_dataclass(eq=False)
class TopValues(Stat):
    """Equivalent to `Counts(value, top=top)`, but sorts numbers, which is faster than hashing."""

    name = "top_values"

    value: pl.Expr
    dtype: pl.DataType
    top: int

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[ValueCounts]:
        physical_dtype = pl.Series(dtype=self.dtype).to_physical().dtype
        if physical_dtype not in _SORTABLE_DTYPES or not (
            self.dtype.is_numeric() or self.dtype.is_temporal()
        ):
            return (yield from Counts(self.value, top=self.top).solve(budget))
        merge, reduce = partial(_merge_counts, self.top), partial(_reduce_counts, self.top)
        result = yield Exchange({VALUE: self.value}, _count_partition, merge, [VALUE], reduce)
        table = result.table.with_columns(pl.col(VALUE).cast(self.dtype))
        return ValueCounts(table, result.distinct, result.total)


def _run_length_encode(sorted_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct elements of `sorted_values` and their counts."""
    is_first = np.ones(len(sorted_values), bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    return sorted_values[starts], np.diff(starts, append=len(sorted_values))


def _count_partition(columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Return value and count rows (null means 1). Collapsing long runs prevents bucket skew."""
    values = np.sort(columns[VALUE].to_physical().drop_nulls().to_numpy())
    if values.dtype.kind == "f":
        values = values[: np.searchsorted(values, np.nan)]
        values += 0  # -0.0 becomes 0.0.
    frequent, counts = values[:0], np.zeros(0, np.int64)
    if (values[_MIN_COLLAPSED_RUN - 1 :] == values[: 1 - _MIN_COLLAPSED_RUN]).any():
        distinct, run_lengths = _run_length_encode(values)
        is_long = run_lengths >= _MIN_COLLAPSED_RUN
        frequent, counts = distinct[is_long], run_lengths[is_long]
        values = distinct[~is_long].repeat(run_lengths[~is_long])
    count_column = pl.Series(counts.astype(np.uint32)).extend_constant(None, len(values))
    return pl.DataFrame({VALUE: np.concatenate([frequent, values]), COUNT: count_column})


def _reduce_counts(top: int, partials: pl.DataFrame) -> ValueCounts:
    is_single = partials[COUNT].is_null()
    sorted_values = np.sort(partials[VALUE].filter(is_single).to_numpy())
    duplicates = sorted_values[1:][sorted_values[1:] == sorted_values[:-1]]
    repeated, repeats = _run_length_encode(duplicates)
    # Ties go to the smaller value, so only the smallest singletons can be in the top.
    smallest = _run_length_encode(sorted_values[: top + len(duplicates)])[0][:top]
    collapsed = partials.filter(~is_single).group_by(VALUE).agg(pl.col(COUNT).cast(pl.Int64).sum())
    collapsed_values, run_lengths = collapsed[VALUE].to_numpy(), collapsed[COUNT].to_numpy()
    single_counts = np.searchsorted(sorted_values, collapsed_values, "right") - np.searchsorted(
        sorted_values, collapsed_values
    )
    candidates = [
        (collapsed_values, run_lengths + single_counts),
        (repeated, repeats + 1),
        (smallest, 1),
    ]
    table = pl.concat(
        _select_top(
            top, pl.DataFrame({VALUE: values}).with_columns(pl.lit(counts, pl.Int64).alias(COUNT))
        )
        for values, counts in candidates
    )
    distinct = len(sorted_values) - len(duplicates) + int(np.count_nonzero(single_counts == 0))
    return ValueCounts(
        _select_top(top, table.group_by(VALUE).max()),
        distinct,
        len(sorted_values) + int(run_lengths.sum()),
    )


def _merge_counts(top: int, first: ValueCounts, second: ValueCounts) -> ValueCounts:
    table = _select_top(top, first.table.vstack(second.table))
    return ValueCounts(table, first.distinct + second.distinct, first.total + second.total)


def _select_top(top: int, table: pl.DataFrame) -> pl.DataFrame:
    if table.height > top:
        table = table.top_k(top, by=[COUNT, VALUE], reverse=[False, True])
    return table.sort(COUNT, VALUE, descending=[True, False])
