"""A distinct count that stops at a small limit."""

import math
import operator
from functools import partial, reduce
from typing import override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine

_PREFIX_LENGTH = 256
_INFINITIES = (-math.inf, math.inf)


@frozen_dataclass(eq=False)
class BoundedDistinctCount(Stat):
    """The number of distinct values, up to `limit`. A column with infinity counts as `limit`."""

    name = "bounded_distinct_count"

    value: pl.Expr
    limit: int

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[int]:
        values = yield Fold({VALUE: self.value}, partial(_find_distinct, self.limit), set.union)
        return min(len(values), self.limit) if values.isdisjoint(_INFINITIES) else self.limit


def _find_distinct(limit: int, columns: dict[str, pl.Series]) -> set[object]:
    values = columns[VALUE]
    distinct = _list_distinct(values.head(_PREFIX_LENGTH), limit)
    if len(distinct) < limit:
        # Comparing with the few known values is faster than hashing the partition.
        is_new = reduce(
            operator.and_, (values != known for known in distinct), values.is_not_null()
        )
        distinct += _list_distinct(values.filter(is_new), limit)
    return set(distinct)


def _list_distinct(values: pl.Series, limit: int) -> list[object]:
    distinct = values.unique().drop_nulls()
    return (distinct.drop_nans() if distinct.dtype.is_float() else distinct).head(limit).to_list()
