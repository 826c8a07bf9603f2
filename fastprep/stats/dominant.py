"""Detect constant and near-constant columns without counting every value."""

from functools import partial
from typing import override

import polars as pl

from fastprep.core.expressions import is_text
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine

_SAMPLE_SIZE = 64


@frozen_dataclass(eq=False)
class DominantValue(Stat):
    """The non-null count and the count of the mode, which is exact if it reaches `min_fraction`.

    `min_fraction` is between 0.5 and 1. A value that reaches it overall reaches it in some
    partition, so only the dominant values of the partitions are counted.
    """

    name = "dominant_value"

    value: pl.Expr
    min_fraction: float

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[tuple[int, int]]:
        partials = yield Fold(
            {VALUE: self.value}, partial(_find_candidate, self.min_fraction), list.__add__
        )
        total = sum(count for count, _, _ in partials)
        candidates = pl.concat(candidate for _, candidate, _ in partials).unique()
        has_one_shared_candidate = len(candidates) == 1 and all(
            len(candidate) or not count for count, candidate, _ in partials
        )
        if candidates.is_empty():
            return total, 0
        if has_one_shared_candidate:
            return total, sum(match_count for _, _, match_count in partials)
        counts = yield Fold(
            {VALUE: self.value}, partial(_count_candidates, candidates), pl.DataFrame.vstack
        )
        return total, counts.group_by(VALUE).sum().select(pl.max("count")).item()


@frozen_dataclass(eq=False)
class CappedDistinctCount(Stat):
    """The number of distinct non-null values, capped at 2."""

    name = "capped_distinct_count"

    value: pl.Expr

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[int]:
        constant = yield Fold({VALUE: self.value}, _find_constant, _merge_constants)
        return 2 if constant is None else len(constant)


def _find_constant(columns: dict[str, pl.Series]) -> pl.Series | None:
    """Return a series of the zero or one distinct values, or None if there are more."""
    values = columns[VALUE]
    if not values.dtype.is_nested():
        first = [
            value
            for value in values.head(_SAMPLE_SIZE).to_list()
            if value is not None and value == value
        ]
        if first and first.count(first[0]) < len(first):
            return None
    values = _drop_missing(columns)
    return values[:1] if values.is_empty() or (values == values[:1]).all() else None


def _merge_constants(first: pl.Series | None, second: pl.Series | None) -> pl.Series | None:
    if first is None or second is None:
        return None
    distinct = pl.concat([first, second]).unique()
    return distinct if len(distinct) < 2 else None


def _drop_missing(columns: dict[str, pl.Series]) -> pl.Series:
    values = columns[VALUE]
    values = values.cast(pl.String) if is_text(values.dtype) else values
    is_present = values.is_not_nan() if values.dtype.is_float() else values.is_not_null()
    return values if is_present.sum() == len(values) else values.filter(is_present)


def _find_candidate(
    min_fraction: float, columns: dict[str, pl.Series]
) -> list[tuple[int, pl.Series, int]]:
    """Return the non-null count, the value that reaches `min_fraction` (if any), and its count."""
    values = _drop_missing(columns)
    count, min_count = len(values), min_fraction * len(values) * (1 - 1e-12)
    # Each other value breaks at most two adjacent equal pairs, which rules out most columns.
    if count and (values[1:] == values[:-1]).sum() >= 2 * min_count - count - 1:
        for sample in (values[:_SAMPLE_SIZE], values):
            candidate = sample.mode()[:1]
            if (match_count := int((values == candidate).sum())) >= min_count:
                return [(count, candidate, match_count)]
            if match_count > count - min_count:
                break
    return [(count, values.clear(), 0)]


def _count_candidates(candidates: pl.Series, columns: dict[str, pl.Series]) -> pl.DataFrame:
    values = _drop_missing(columns)
    counts = values.filter(values.is_in(candidates.implode())).value_counts()
    return counts.cast({"count": pl.Int64})
