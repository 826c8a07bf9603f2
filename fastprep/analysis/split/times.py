"""Split by time, with every boundary between two distinct times."""

from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from fastprep.errors import DataError
from fastprep.messages import Option
from fastprep.names import col
from fastprep.stats import Count, Ranked, StatCoroutine


def split_by_time(column: str, sizes: np.ndarray) -> StatCoroutine[pl.Expr]:
    """Return each row's part index. The parts are non-empty, and as near `sizes` as ties allow."""
    time, row_count, part_count = col(column).to_physical(), int(sizes.sum()), len(sizes)
    targets = sizes.cumsum()[:-1]
    # For each candidate boundary, the number of rows before it and the predicate of those after.
    boundaries: dict[int, pl.Expr] = {}
    ranks = set(targets.tolist())
    # Two targets may fall in one run of ties, so each further round adds the adjacent boundaries.
    for _ in targets:
        clipped = sorted({min(max(rank, 0), row_count - 1) for rank in ranks})
        count, times = yield Ranked(time, partial(_clip_ranks, clipped))
        if (missing_count := row_count - count) > 0:
            raise DataError(
                t"Column {column!r} is missing in {missing_count:,} of {row_count:,} rows, which "
                t"{Option('time')} cannot order. Drop or fill them first.",
                code="missing_time",
            )
        predicates = [
            predicate for value in set(times) for predicate in (time >= value, time > value)
        ]
        counts = yield [Count(~predicate) for predicate in predicates]
        boundaries |= zip(counts, predicates, strict=True)
        ranks = {count + step for count in counts for step in (-1, 0)}
    candidates = sorted(boundaries.keys() - {0, row_count})
    if len(candidates) < len(targets):
        distinct_count = len(candidates) + 1
        raise DataError(
            t"A part would be empty: rows with equal {Option('time')} stay together, and "
            t"{part_count} parts need {part_count} distinct values in column {column!r}, which "
            t"has {distinct_count}. Use a finer time column, or fewer parts.",
            code="too_few_times",
        )
    chosen = min(
        combinations(candidates, len(targets)),
        key=lambda boundary_counts: np.abs(targets - boundary_counts).sum(),
    )
    return pl.sum_horizontal(boundaries[count] for count in chosen)


def _clip_ranks(ranks: list[int], value_count: int) -> list[int]:
    return [min(rank, value_count - 1) for rank in ranks]
