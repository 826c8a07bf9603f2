"""Detect string columns that are numeric except for a few values."""

import re
from typing import override

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine
lazy from fastprep.parsing import (
    has_leading_zero,
    is_mostly_numeric,
    is_null_token,
    looks_like_number,
)

_MAX_EXAMPLE_COUNT = 6
_SAMPLE_SIZE = 200


@frozen_dataclass
class NonNumericSummary:
    """Counts of a string column's values. `count` and `examples` cover the non-numeric ones."""

    numeric_count: int = 0
    count: int = 0
    examples: tuple[str, ...] = ()
    has_leading_zeros: bool = False
    """Whether some number has a leading zero, which indicates identifiers, not quantities."""
    null_token_count: int = 0
    """The count of null tokens such as `NA` or a blank, which are no evidence of a text column."""

    @property
    def non_null_count(self) -> int:
        return self.numeric_count + self.count

    @property
    def is_mostly_numeric(self) -> bool:
        text_count = self.count - self.null_token_count
        is_mixed = self.count and self.numeric_count and not self.has_leading_zeros
        return bool(is_mixed) and (
            not text_count or is_mostly_numeric(self.numeric_count, text_count)
        )

    def __add__(self, other: NonNumericSummary) -> NonNumericSummary:
        examples = tuple(dict.fromkeys(self.examples + other.examples))[:_MAX_EXAMPLE_COUNT]
        numbers, count = self.numeric_count + other.numeric_count, self.count + other.count
        return NonNumericSummary(
            numbers,
            count,
            examples,
            self.has_leading_zeros or other.has_leading_zeros,
            self.null_token_count + other.null_token_count,
        )


@frozen_dataclass(eq=False)
class NonNumericValues(Stat):
    """The `NonNumericSummary` of a string column."""

    name = "non_numeric_values"

    value: pl.Expr

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[NonNumericSummary]:
        # A small sample of each partition is enough to rule out most text columns.
        sample, is_complete = yield Fold({VALUE: self.value}, _summarize_sample, _merge_samples)
        if (
            is_complete
            or sample.count - sample.null_token_count > 4 * sample.numeric_count + _SAMPLE_SIZE // 2
        ):
            return sample
        return (yield Fold({VALUE: self.value}, _summarize_partition, NonNumericSummary.__add__))


def _summarize_sample(columns: dict[str, pl.Series]) -> tuple[NonNumericSummary, bool]:
    values = columns[VALUE]
    stride = (len(values) - values.null_count()) // _SAMPLE_SIZE + 1
    values = values.gather_every(stride).drop_nulls()
    # The regular expressions take milliseconds to compile, so skip samples with no digit.
    texts = values.to_list()
    if not re.search(r"\d", "".join(texts)):
        return NonNumericSummary(
            0, len(texts), tuple(dict.fromkeys(texts))[:_MAX_EXAMPLE_COUNT]
        ), stride == 1
    return _summarize_partition({VALUE: values}), stride == 1


def _merge_samples(
    first: tuple[NonNumericSummary, bool], second: tuple[NonNumericSummary, bool]
) -> tuple[NonNumericSummary, bool]:
    return first[0] + second[0], first[1] and second[1]


def _summarize_partition(columns: dict[str, pl.Series]) -> NonNumericSummary:
    if columns[VALUE].is_empty():
        return NonNumericSummary()
    value = pl.col(VALUE)
    values = pl.LazyFrame(columns).with_columns(value.str.strip_chars())
    flags = (
        values.with_columns(marker=is_null_token(value) | (value == ""))
        .with_columns(code=has_leading_zero(value))
        .with_columns(number=looks_like_number(value) | pl.col("code"))
        .collect(engine="in-memory")
    )
    non_numeric = columns[VALUE].filter(~flags["number"])
    examples = tuple(
        non_numeric.head(_SAMPLE_SIZE).unique(maintain_order=True).head(_MAX_EXAMPLE_COUNT)
    )
    markers, codes = int(flags["marker"].sum()), flags["code"].any()
    return NonNumericSummary(
        flags.height - len(non_numeric), len(non_numeric), examples, codes, markers
    )
