"""Counts and sums for each combination of keys."""

from collections.abc import Mapping
from functools import partial
from typing import override

import polars as pl

from fastprep.core.frames import get_frame_size
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.messages import Option
from fastprep.stats.base import Exchange, Stat, StatBudget, StatCoroutine
from fastprep.stats.counts import COUNT


@frozen_dataclass(eq=False)
class Sums(Stat):
    """An unordered frame of the `keys`, `count` and the sum of each of the float `values`.

    Null keys form a group. Rows where the first of `values` is null are ignored.
    """

    name = "sums"

    keys: Mapping[str, pl.Expr]
    values: Mapping[str, pl.Expr]

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[pl.DataFrame]:
        keys = list(self.keys)
        return (
            yield Exchange(
                {**self.keys, **self.values},
                partial(_sum_rows, keys, list(self.values)),
                partial(_merge_sums, budget.result_bytes),
                keys,
                partial(_sum_partials, keys),
            )
        )


def _sum_rows(keys: list[str], values: list[str], columns: dict[str, pl.Series]) -> pl.DataFrame:
    groups = pl.DataFrame(columns).lazy().drop_nulls(values[0]).group_by(keys)
    return groups.agg(pl.len().cast(pl.Int64).alias(COUNT), pl.col(values).sum()).collect()


def _sum_partials(keys: list[str], partials: pl.DataFrame) -> pl.DataFrame:
    return partials.group_by(keys).sum()


def _merge_sums(max_bytes: int, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    combined = first.vstack(second)
    if 4 * get_frame_size(combined) > max_bytes:  # The caller makes copies of the result.
        raise UsageError(
            t"The sums of over {combined.height:,} groups do not fit in memory. "
            t"Increase {Option('memory')}, or leave out columns that are ids.",
            code="too_many_groups",
        )
    return combined
