"""Counts, sorts, encodes and decodes the categories of a column."""

from collections.abc import Iterable
from typing import override

import polars as pl

from fastprep.core.expressions import gather_values, is_text, lookup_values, to_hashable
from fastprep.messages import Message
from fastprep.names import col
from fastprep.ops import Op
from fastprep.selectors import Kind
from fastprep.stats import Counts, StatCoroutine, ValueCounts
from fastprep.stats.reserve import MemoryReservation
from fastprep.step import ColumnStep, Traits
from fastprep.steps._common.reasons import build_bad_value_op, format_name_and_value, format_value

_BYTES_PER_CATEGORY = 120


class CategoryEncoder(ColumnStep, abstract=True):
    """A step that encodes categories: string columns by default, other scalar types if selected."""

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("text", "numeric", "boolean", "temporal")

    @property
    @override
    def traits(self) -> Traits:
        return Traits(default_kinds=("text",))


def count_categories(names: Iterable[str]) -> StatCoroutine[dict[str, ValueCounts]]:
    """Count each column's categories, and reserve memory to sort them and look them up."""
    value_counts = yield {name: Counts(col(name)) for name in names}
    yield reserve_category_memory(sum(counts.distinct for counts in value_counts.values()))
    return value_counts


def reserve_category_memory(
    category_count: int, extra_bytes_per_category: int = 0
) -> MemoryReservation:
    size_bytes = (_BYTES_PER_CATEGORY + extra_bytes_per_category) * category_count
    return MemoryReservation(
        size_bytes, f"{category_count:,} categories", "leave out columns that are ids"
    )


def sort_categories(categories: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Sort `categories`: an Enum in its declared order, and all-numeric strings by value."""
    if isinstance(dtype, pl.Enum):
        return categories.cast(dtype).sort().cast(categories.dtype)
    categories = categories.sort()
    if is_text(dtype) and not (numbers := categories.cast(pl.Float64, strict=False)).has_nulls():
        return categories.to_frame().sort(pl.lit(numbers), maintain_order=True).to_series()
    return categories


def encode_categories(name: str, dtype: pl.DataType, categories: pl.Series) -> pl.Expr:
    """Return each value's unsigned index in `categories`, or null if it is null or unseen."""
    if is_text(dtype):
        return col(name).cast(pl.Enum(categories), strict=False).to_physical()
    codes = pl.int_range(len(categories), dtype=pl.UInt32, eager=True)
    return lookup_values(to_hashable(name, dtype), categories, codes)


def decode_categories(code: pl.Expr, categories: pl.Series, dtype: pl.DataType) -> pl.Expr:
    """Return the category whose index is nearest to `code`, or null if that is out of range."""
    code = code.cast(pl.Float64).round()
    valid_code = pl.when(code.is_between(0, len(categories) - 1)).then(code)
    return gather_values(categories, valid_code.cast(pl.UInt32)).cast(dtype)


def get_category_labels(categories: pl.Series) -> list[str]:
    """Return each category as a string for column names, with 1.0 as "1"."""
    values = categories.to_list() if categories.dtype == pl.Duration else categories.cast(pl.String)
    is_float = categories.dtype.is_float()
    return [str(value).removesuffix(".0") if is_float else str(value) for value in values]


def build_unknown_category_op(
    policy: str,
    is_unknown: pl.Expr,
    column: str,
    dtype: pl.DataType,
    known_categories: str,
    lenient_policies: str,
) -> Op:
    """Return the op that applies the `unknown` option, `policy`, to the rows `is_unknown`.

    `known_categories` and `lenient_policies` are phrases for the error and the notice.
    """
    problem = f"not among the categories {known_categories}"
    return build_bad_value_op(
        policy,
        is_unknown,
        reason=format_name_and_value(column, dtype) + f" is {problem}",
        remedy=f"Correct it, or set `unknown` to {lenient_policies}",
        notice=Message(t"Column {column!r} has values that are {problem}", code="unknown_category"),
        example=format_value(column, dtype),
    )
