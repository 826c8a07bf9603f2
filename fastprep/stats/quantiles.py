"""Exact order statistics of any number of values.

A sample gives a bracket (a value interval) around each requested rank. The next pass counts the
values below the bracket and samples those inside it. This repeats until those fit in memory.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, override

import numpy as np
import polars as pl

from fastprep.core.expressions import lookup_values
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.arrays import filter_finite_rows, from_physical, to_finite_array
from fastprep.stats.base import (
    KEY,
    VALUE,
    Exchange,
    Fold,
    Stat,
    StatBudget,
    StatCoroutine,
    concat_partials,
    gather_coroutines,
)
from fastprep.stats.large_groups import select_ranks

# Beyond this many values, two passes that run on all cores beat gathering the column.
_MAX_GATHERED_COUNT = 1 << 20
_SAMPLE_SIZE = 1 << 16
_SAMPLES_PER_BUCKET = 64  # The expected sample size of a group that exactly fills a bucket.
# A scan for each large group is the faster method for a few, but is quadratic for many.
_MAX_SEPARATE_GROUPS = 16


@frozen_dataclass(eq=False)
class Ranked(Stat):
    """The order statistics of the finite values, at the zero-based ranks `ranks(count)`.

    The result is `(count, values)`. `values` is empty if `count` is 0.
    """

    name = "ranked"

    value: pl.Expr
    ranks: Callable[[int], Sequence[int]]

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[tuple[int, list[Any]]]:
        max_count = _SAMPLE_SIZE if budget.is_distributed else _MAX_GATHERED_COUNT
        capacity = max(min(budget.gather_bytes // 16, max_count), 64)
        sample_size = min(capacity, _SAMPLE_SIZE)
        stride = 1 if budget.row_count <= capacity else -(-budget.row_count // sample_size)
        unbounded = _Bracket(None, None, stride)
        dtype, [scan] = yield self._build_fold([unbounded])
        if not (count := scan.inside):
            return 0, []
        ranks = list(self.ranks(count))
        values_by_rank: dict[int, Any] = {}
        searches = [(unbounded, scan, sorted(set(ranks)))]
        while True:
            narrower: list[tuple[_Bracket, list[int]]] = []
            for bracket, scan, target_ranks in searches:
                narrower += _narrow_bracket(bracket, scan, target_ranks, values_by_rank, capacity)
            if not narrower:
                return count, [from_physical(values_by_rank[rank], dtype) for rank in ranks]
            _, scans = yield self._build_fold([bracket for bracket, _ in narrower])
            searches = [
                (bracket, scan, target_ranks)
                for (bracket, target_ranks), scan in zip(narrower, scans, strict=True)
            ]

    def _build_fold(self, brackets: list[_Bracket]) -> Fold:
        return Fold({VALUE: self.value}, partial(_scan_brackets, brackets), _merge_scans)


@frozen_dataclass(eq=False)
class Quantiles(Stat):
    """The quantile of the finite values at each of `probabilities`, or Nones if there are none.

    Quantiles are linearly interpolated floats. With `lower`, each is the nearest value at or below,
    in the column's dtype. With `by`, the result is a frame of `key`, `q0`, `q1` and so on.
    """

    name = "quantiles"

    value: pl.Expr
    probabilities: Sequence[float]
    by: pl.Expr | None = None
    lower: bool = False

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[Any]:
        if self.by is not None:
            return (yield from self._solve_groups(self.by, budget))
        count, values = yield from Ranked(self.value, self._compute_ranks).solve(budget)
        if not count:
            return [None] * len(self.probabilities)
        if self.lower:
            return values[::2]
        weights = [probability * (count - 1) % 1 for probability in self.probabilities]
        lows, highs = map(float, values[::2]), map(float, values[1::2])
        return [
            low + (high - low) * weight
            for low, high, weight in zip(lows, highs, weights, strict=True)
        ]

    def _compute_ranks(self, count: int) -> list[int]:
        indices = [probability * (count - 1) for probability in self.probabilities]
        upper = math.floor if self.lower else math.ceil
        return [rank for index in indices for rank in (math.floor(index), upper(index))]

    def _solve_groups(self, by: pl.Expr, budget: StatBudget) -> StatCoroutine[pl.DataFrame]:
        """Hash-partition the groups that fit a bucket, and solve the larger ones in passes."""
        capacity = max(budget.bucket_bytes // 32, 64)
        if budget.row_count > capacity:
            inputs = {KEY: by, VALUE: self.value}
            sample = yield Fold(
                inputs, partial(_sample_rows, _SAMPLES_PER_BUCKET / capacity), concat_partials
            )
            sizes = sample[KEY].value_counts()
            large_keys = sizes[KEY].filter(sizes["count"] > _SAMPLES_PER_BUCKET)
            if len(large_keys) > _MAX_SEPARATE_GROUPS:
                return (yield from self._solve_jointly(by, large_keys, sample)).sort(KEY)
            if len(large_keys):
                return (yield from self._solve_separately(by, large_keys, budget)).sort(KEY)
        return (yield from self._solve_buckets(by, self.value)).sort(KEY)

    def _solve_separately(
        self, by: pl.Expr, keys: pl.Series, budget: StatBudget
    ) -> StatCoroutine[pl.DataFrame]:
        """Solve each large group in `keys` as a column that is null outside the group."""
        masks = [by.eq_missing(pl.lit(keys.slice(index, 1)).first()) for index in range(len(keys))]
        statistics = [
            Quantiles(pl.when(mask).then(self.value), self.probabilities, None, self.lower)
            for mask in masks
        ]
        table, *rows = yield from gather_coroutines(
            self._solve_buckets(by, pl.when(~pl.any_horizontal(masks)).then(self.value)),
            *(statistic.solve(budget) for statistic in statistics),
        )
        schema = {name: dtype for name, dtype in table.schema.items() if name != KEY}
        return table.vstack(pl.DataFrame(rows, schema, orient="row").insert_column(0, keys))

    def _solve_jointly(
        self, by: pl.Expr, keys: pl.Series, sample: pl.DataFrame
    ) -> StatCoroutine[pl.DataFrame]:
        """Solve all large groups in `keys` in the same two passes."""
        indices = pl.int_range(len(keys), eager=True)
        group_index = lookup_values(by, keys, indices)
        sample = sample.with_columns(
            lookup_values(pl.col(KEY), keys, indices).alias(KEY)
        ).drop_nulls(KEY)
        table, (sizes, values) = yield from gather_coroutines(
            self._solve_buckets(by, pl.when(group_index.is_null()).then(self.value)),
            select_ranks(group_index, self.value, sample, self._compute_ranks),
        )
        values = values if self.lower else values.cast(pl.Float64)
        columns, stride = {KEY: keys}, 2 * len(self.probabilities)
        for index, fraction in enumerate(self.probabilities):
            low, high = (values.gather_every(stride, 2 * index + side) for side in (0, 1))
            weights = pl.Series(fraction * (sizes - 1) % 1)
            columns[f"q{index}"] = low if self.lower else low + (high - low) * weights
        return table.vstack(pl.DataFrame(columns))

    def _solve_buckets(self, by: pl.Expr, value: pl.Expr) -> StatCoroutine[pl.DataFrame]:
        reduce = partial(_compute_group_quantiles, tuple(self.probabilities), self.lower)
        inputs = {KEY: by, VALUE: value}
        return (
            yield Exchange(
                inputs, _collect_finite_rows, concat_partials, [KEY], reduce, parallel=True
            )
        )


def _sample_rows(fraction: float, columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Sample rows with a finite value. The sample affects the method only, never the result."""
    rows, random = pl.DataFrame(columns), np.random.default_rng(0)
    indices = random.integers(0, max(rows.height, 1), round(rows.height * fraction))
    return _collect_finite_rows(rows[indices].to_dict())


def _collect_finite_rows(columns: dict[str, pl.Series]) -> pl.DataFrame:
    return filter_finite_rows(columns).collect(engine="in-memory")


def _compute_group_quantiles(
    probabilities: Sequence[float], lower: bool, rows: pl.DataFrame
) -> pl.DataFrame:
    value = pl.col(VALUE)
    # Polars' own "lower" quantile passes through a float, which alters large integers.
    quantiles = [
        value.sort().get(((pl.len() - 1) * probability).floor().cast(pl.Int64))
        if lower
        else value.cast(pl.Float64).quantile(probability, "linear")
        for probability in probabilities
    ]
    named = (quantile.alias(f"q{index}") for index, quantile in enumerate(quantiles))
    return rows.lazy().group_by(KEY).agg(named).collect(engine="in-memory")


@frozen_dataclass
class _Bracket:
    """An open interval (None is unbounded), of which every `stride`-th value is sampled."""

    low: Any
    high: Any
    stride: int


@frozen_dataclass
class _BracketCounts:
    """Counts of values below `low`, up to `low`, strictly inside, and up to `high`."""

    below: int
    up_to_low: int
    inside: int
    up_to_high: int
    samples: list[np.ndarray]

    def __add__(self, other: _BracketCounts) -> _BracketCounts:
        return _BracketCounts(
            *map(operator.add, vars(self).values(), vars(other).values(), strict=False)
        )


def _scan_brackets(
    brackets: list[_Bracket], columns: dict[str, pl.Series]
) -> tuple[Any, list[_BracketCounts]]:
    values = to_finite_array(columns[VALUE])
    scans = []
    for bracket in brackets:
        in_range, below = values, 0
        if bracket.low is not None:
            within = values >= bracket.low
            below = len(values) - int(np.count_nonzero(within))
            in_range = values[within if bracket.high is None else within & (values <= bracket.high)]
        elif bracket.high is not None:
            in_range = values[values <= bracket.high]
        above_low = in_range if bracket.low is None else in_range[in_range > bracket.low]
        inside = above_low if bracket.high is None else above_low[above_low < bracket.high]
        up_to_low = below + len(in_range) - len(above_low)
        samples = inside if bracket.stride == 1 else inside[:: bracket.stride].copy()
        scans.append(
            _BracketCounts(below, up_to_low, len(inside), below + len(in_range), [samples])
        )
    return columns[VALUE].dtype, scans


def _merge_scans(
    first: tuple[pl.DataType, list[_BracketCounts]],
    second: tuple[pl.DataType, list[_BracketCounts]],
) -> tuple[pl.DataType, list[_BracketCounts]]:
    (dtype, first_scans), (_, second_scans) = first, second
    return dtype, list(map(operator.add, first_scans, second_scans, strict=True))


def _narrow_bracket(
    bracket: _Bracket,
    scan: _BracketCounts,
    ranks: list[int],
    values_by_rank: dict[int, Any],
    capacity: int,
) -> list[tuple[_Bracket, list[int]]]:
    """Add the resolved `ranks` to `values_by_rank`, and return brackets for the others."""
    inside_ends = scan.up_to_low + scan.inside
    values_by_rank.update(
        {rank: bracket.low for rank in ranks if scan.below <= rank < scan.up_to_low}
    )
    values_by_rank.update(
        {rank: bracket.high for rank in ranks if inside_ends <= rank < scan.up_to_high}
    )
    # A rank that the sample's bracket missed is searched again on that side of the bracket.
    retry_stride = max(scan.below, max(ranks) + 1, bracket.stride * capacity) // capacity + 1
    brackets = [
        (_Bracket(None, bracket.low, retry_stride), [rank for rank in ranks if rank < scan.below]),
        (
            _Bracket(bracket.high, None, retry_stride),
            [rank for rank in ranks if rank >= scan.up_to_high],
        ),
    ]
    if inside := [rank for rank in ranks if scan.up_to_low <= rank < inside_ends]:
        samples = np.concatenate(scan.samples)
        if bracket.stride == 1:
            indices = [rank - scan.up_to_low for rank in inside]
            values_by_rank.update(zip(inside, _select_sorted(samples, indices), strict=True))
        else:
            samples.sort()
            brackets += _build_brackets(inside, samples, bracket, scan, capacity)
    return [(narrower, target_ranks) for narrower, target_ranks in brackets if target_ranks]


def _select_sorted(values: np.ndarray, indices: list[int]) -> list[Any]:
    """Return the values at ascending sorted `indices`. NumPy vectorizes one pivot at a time."""
    if len(indices) > 8:
        values.sort()
        return list(values[indices])
    selected, start = [], 0
    for index in indices:
        if index == start:
            selected.append(values[start:].min())
            continue
        values[start:].partition(index - start)
        selected.append(values[index])
        start = index + 1
    return selected


def _build_brackets(
    ranks: list[int], sample: np.ndarray, outer: _Bracket, scan: _BracketCounts, capacity: int
) -> list[tuple[_Bracket, list[int]]]:
    # Five standard errors of a sample rank: a miss is rare, and only costs passes.
    margin = min(math.ceil(2.5 * math.sqrt(len(sample))), len(sample) // 4)
    spans: list[tuple[int, int, list[int]]] = []
    for rank in ranks:
        index = (rank - scan.up_to_low) * len(sample) // scan.inside
        if spans and index - spans[-1][0] <= margin + margin // 8:
            spans[-1] = (spans[-1][0], index + margin, [*spans[-1][2], rank])
        else:
            spans.append((index - margin, index + margin, [rank]))
    brackets = []
    for first, last, target_ranks in spans:
        low = sample[first] if first >= 0 else outer.low
        high = sample[last] if last < len(sample) else outer.high
        expected = (last - first + 2) * scan.inside // len(sample)
        stride = expected * len(spans) // capacity + 1
        brackets.append((_Bracket(low, high, stride), target_ranks))
    return brackets
