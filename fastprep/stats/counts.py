"""Exact value counts, optionally per group."""

from functools import partial
from typing import override

import polars as pl

from fastprep.core.dictionary import DictionaryArray, dictionary_encode, from_enum
from fastprep.core.expressions import to_hashable
from fastprep.core.frames import compact_frame, filter_frame, get_frame_size
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.stats.base import KEY, VALUE, Exchange, Stat, StatBudget, StatCoroutine

COUNT = "count"
_SMALL_ROW_COUNT = 20_000  # Up to here, dictionary encoding and streaming cost more than they save.
_MAX_DICTIONARY_SIZE = 2500
_SAMPLE_SLICE_COUNT, _SAMPLE_SLICE_LENGTH = 64, 64


@frozen_dataclass(eq=False)
class ValueCounts:
    """The result of `Counts`. `distinct` counts all distinct values, even beyond `top`."""

    table: pl.DataFrame
    """Columns `key` (if grouped), `value` and `count`, by descending count, then by value."""
    distinct: int
    total: int
    """The number of non-null values."""

    @property
    def values(self) -> pl.Series:
        return self.table[VALUE]

    @property
    def counts(self) -> pl.Series:
        return self.table[COUNT]


@frozen_dataclass(eq=False)
class Counts(Stat):
    """The `ValueCounts` of the non-null values of `value`. Categoricals are counted as strings.

    `by` is a group key. `top` keeps only that many values per group, which bounds the memory used.
    """

    name = "counts"

    value: pl.Expr
    by: pl.Expr | None = None
    top: int | None = None

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[ValueCounts]:
        inputs = {VALUE: self.value} if self.by is None else {KEY: self.by, VALUE: self.value}
        reduce, merge = (
            partial(_reduce_counts, self.top),
            partial(_merge_counts, self.top, budget.result_bytes),
        )
        result = yield Exchange(
            inputs,
            _count_partition,
            merge,
            list(inputs),
            reduce,
            accepts_dictionary=self.by is None,
        )
        return ValueCounts(_sort_counts(result.table), result.distinct, result.total)


def _count_partition(columns: dict[str, pl.Series]) -> pl.DataFrame:
    values = columns[VALUE]
    if KEY not in columns and (encoded := _try_dictionary_encode(values)):
        counts = pl.DataFrame({VALUE: encoded.dictionary, COUNT: encoded.count_codes()})
    else:
        rows = pl.DataFrame(columns)
        if values.dtype != pl.String and not values.dtype.is_integer():
            rows = rows.with_columns_seq(to_hashable(VALUE, values.dtype))
        if KEY in columns:
            counts = rows.group_by(KEY, VALUE).len(COUNT)
        elif _is_nearly_unique(rows[VALUE]):  # The reduction must hash almost every row anyway.
            counts = rows.hstack([pl.repeat(1, rows.height, eager=True).alias(COUNT)])
        else:  # Twice as fast as `group_by`, and stays on the calling thread.
            counts = rows[VALUE].value_counts(name=COUNT)
    counts = (
        filter_frame(counts, counts[VALUE].is_not_null()) if counts[VALUE].has_nulls() else counts
    )
    return pl.DataFrame([*counts.get_columns()[:-1], counts[COUNT].cast(pl.Int64)])


def _is_nearly_unique(values: pl.Series) -> bool:
    """Return whether under 1% of a sample repeats. Contiguous slices also detect runs."""
    if len(values) <= _SMALL_ROW_COUNT or values.dtype.is_nested():
        return False
    starts = range(0, len(values), len(values) // _SAMPLE_SLICE_COUNT)
    sample = pl.concat(values.slice(start, _SAMPLE_SLICE_LENGTH) for start in starts)
    return sample.n_unique() > 0.99 * len(sample)


def _try_dictionary_encode(values: pl.Series) -> DictionaryArray | None:
    if len(values) <= _SMALL_ROW_COUNT:
        return None
    if isinstance(values.dtype, pl.Enum):
        return from_enum(values)
    return dictionary_encode(values, _MAX_DICTIONARY_SIZE) if values.dtype == pl.String else None


def _reduce_counts(top: int | None, partials: pl.DataFrame) -> ValueCounts:
    keys, table = partials.columns[:-1], partials
    # Counts that come from a single partition are already totals.
    if (
        partials.height > _SMALL_ROW_COUNT
        or len(keys) > 1
        or partials[VALUE].n_unique() < partials.height
    ):
        totals = partials.lazy().group_by(keys).agg(pl.col(COUNT).sum())
        table = totals.collect(
            engine="streaming" if partials.height > _SMALL_ROW_COUNT else "in-memory"
        )
    return ValueCounts(
        compact_frame(_select_top(table, top)), table.height, int(table[COUNT].sum())
    )


def _merge_counts(
    top: int | None, max_bytes: int, first: ValueCounts, second: ValueCounts
) -> ValueCounts:
    table = _select_top(first.table.vstack(second.table), top)
    if get_frame_size(table) > max_bytes:
        raise UsageError(
            t"The counts of over {table.height:,} distinct values do not fit in memory. "
            t"Increase {Option('memory')}, or leave out columns that are ids.",
            code="too_many_distinct_values",
        )
    return ValueCounts(table, first.distinct + second.distinct, first.total + second.total)


def _select_top(table: pl.DataFrame, top: int | None) -> pl.DataFrame:
    if top is None or table.height <= top:
        return table
    if KEY not in table.columns and top == 1:  # Avoids the thread pool latency of a sort.
        modes = filter_frame(table, table[COUNT] == table[COUNT].max())
        if modes.height == 1:
            return modes
    if KEY not in table.columns:
        return table.top_k(top, by=[COUNT, VALUE], reverse=[False, True])
    if top == 1:
        modes = table.filter(pl.col(COUNT) == pl.col(COUNT).max().over(KEY))
        return modes.group_by(KEY).agg(pl.col(VALUE).min(), pl.col(COUNT).first())
    return _sort_counts(table).filter(pl.int_range(pl.len()).over(KEY) < top)


def _sort_counts(table: pl.DataFrame) -> pl.DataFrame:
    if table.height <= 1:
        return table
    sort_columns = [*table.columns[:-2], COUNT, VALUE]
    return table.sort(sort_columns, descending=[name == COUNT for name in sort_columns])
