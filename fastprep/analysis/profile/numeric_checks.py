"""Detects sentinel values, such as -99 for null, and rare negatives in a numeric column."""

import re

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.names import col
from fastprep.report.summaries import ColumnProfile, ValueCount
from fastprep.stats import Count, Counts, Moments, StatCoroutine, Summary, ValueCounts

_SENTINEL_PATTERN = re.compile(r"-9|-?9+[789](\.9+)?|-?88+|-?777+")
_INTEGER_LIMITS = frozenset([-32768, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1])
_MAX_ITERATION_COUNT = 3


@frozen_dataclass
class NumericChecks:
    sentinels: list[ValueCount]
    summary: Summary
    """The summary of the values other than `sentinels`."""
    negatives: ValueCounts | None = None


def mask_sentinels(name: str, sentinels: list[ValueCount]) -> pl.Expr:
    """Return column `name` as Float64, with `sentinels` replaced by null."""
    return _mask_values(name, [sentinel.value for sentinel in sentinels])


def check_numbers(column: ColumnProfile, summary: Summary) -> StatCoroutine[NumericChecks]:
    """Test the minimum and maximum repeatedly, since removing a sentinel can expose another."""
    sentinels = _find_frequent_sentinels(column)
    if (column.distinct or 0) <= 3:
        return NumericChecks(sentinels, summary)
    if sentinels:
        summary = yield Moments(mask_sentinels(column.name, sentinels))
    for _ in range(_MAX_ITERATION_COUNT):
        new_sentinels = yield from _find_extreme_sentinels(column, sentinels, summary)
        if not new_sentinels:
            break
        sentinels = [*sentinels, *new_sentinels]
        summary = yield Moments(mask_sentinels(column.name, sentinels))
    sentinels.sort(key=lambda sentinel: sentinel.value)
    negatives = yield from _find_rare_negatives(column, sentinels, summary)
    return NumericChecks(sentinels, summary, negatives)


def _mask_values(name: str, values: list[float]) -> pl.Expr:
    number = col(name).cast(pl.Float64)
    return pl.when(~number.is_in(list(map(float, values)))).then(number) if values else number


def _find_extreme_sentinels(
    column: ColumnProfile, sentinels: list[ValueCount], summary: Summary
) -> StatCoroutine[list[ValueCount]]:
    """Return the sentinels at the extremes of `summary`, which excludes the known `sentinels`."""
    extremes = filter(_is_sentinel_candidate, {summary.min, summary.max})
    # Codes such as 998 and 999 occur together, so they are tested as a group.
    groups = [[value, *_get_adjacent_codes(value)] for value in map(_to_python_number, extremes)]
    if not groups or summary.min == summary.max:
        return []
    known_values = [sentinel.value for sentinel in sentinels]
    masked = _mask_values(column.name, known_values)
    results = yield [
        [
            Moments(_mask_values(column.name, [*known_values, *group])),
            [Count(masked == value) for value in group],
        ]
        for group in groups
    ]
    new_sentinels = []
    for group, (others, counts) in zip(groups, results, strict=True):
        if others.count and _is_isolated(group[0], counts[0], others, column):
            pairs = zip(group, counts, strict=True)
            new_sentinels += [ValueCount(value, count) for value, count in pairs if count]
    return new_sentinels


def _to_python_number(number: float) -> float:
    return int(number) if number == int(number) else float(number)


def _is_common_sentinel(number: float) -> bool:
    return (
        bool(_SENTINEL_PATTERN.fullmatch(str(_to_python_number(number))))
        or number in _INTEGER_LIMITS
    )


def _is_sentinel_candidate(extreme: float | None) -> bool:
    return extreme is not None and (
        extreme in (0, -1) or _is_common_sentinel(extreme) or (extreme < 0 and extreme % 100 == 0)
    )


def _get_adjacent_codes(number: float) -> list[float]:
    """Return 998 and 997 for 999, and likewise for any run of nines."""
    if not re.fullmatch(r"-?99+", str(number)):
        return []
    return [number - step * (1 if number > 0 else -1) for step in (1, 2)]


def _find_frequent_sentinels(column: ColumnProfile) -> list[ValueCount]:
    """Detect a sentinel between the minimum and maximum by its frequency."""
    if (column.distinct or 0) < 50:
        return []
    most_frequent, typical_count = column.common[0], column.common[2].count
    is_interior = column.min < most_frequent.value < column.max
    is_sentinel = (
        is_interior
        and abs(most_frequent.value) >= 999
        and _is_common_sentinel(most_frequent.value)
        and most_frequent.count >= 10 * typical_count
    )
    return (
        [ValueCount(_to_python_number(most_frequent.value), most_frequent.count)]
        if is_sentinel
        else []
    )


def _is_isolated(extreme: float, count: int, others: Summary, column: ColumnProfile) -> bool:
    """Whether `extreme`, which occurs `count` times, is far enough from `others` for a sentinel."""
    distance = max(others.min - extreme, extreme - others.max)
    if extreme == 0:
        is_far = others.min > 0.5 * others.std and others.mean > 2.5 * others.std
        return is_far and (column.distinct or 0) >= 10 and count < others.count and others.min > 1
    if extreme < 0 and others.min >= 0:
        # A single negative value is more likely a typo, unless it is a common sentinel.
        return (
            _is_common_sentinel(extreme)
            or (extreme == -1 and others.max > 2)
            or (extreme < -1 and count >= 3)
        )
    return (
        extreme != -1 and distance > 3 * others.std and (_is_common_sentinel(extreme) or count >= 3)
    )


def _find_rare_negatives(
    column: ColumnProfile, sentinels: list[ValueCount], summary: Summary
) -> StatCoroutine[ValueCounts | None]:
    if summary.count < 10 or summary.min >= 0 or column.quantiles[0.25] < 0:
        return None
    value = mask_sentinels(column.name, sentinels)
    negative = pl.when(value.is_finite() & (value < 0)).then(value)
    negatives, others, zero_count = yield [
        Moments(negative),
        Moments(pl.when(value >= 0).then(value)),
        Count(value == 0),
    ]
    max_negative_count = max(summary.count / 100, 2 if summary.count >= 40 else 1)
    if negatives.count > max_negative_count or not others.count:
        return None
    # The tail of a normal distribution can cross zero, but with no gap and no mode at zero.
    iqr = column.quantiles[0.75] - column.quantiles[0.25]
    is_sign_error = negatives.count > 2 and -negatives.mean > column.quantiles[0.25] > 0
    if others.min - negatives.max > iqr * 0.6 or zero_count > 5 * negatives.count or is_sign_error:
        return (yield Counts(negative, top=5))
    return None
